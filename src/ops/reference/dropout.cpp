#include "lockstep/ops/dropout.h"

#include "keyed_bits.h"

namespace lockstep::reference {

at::Tensor dropout(const at::Tensor& x, const DropoutMask& mask, const at::Tensor& residual,
                   at::ScalarType dtype) {
  const at::Tensor dropped = x.mul(dropout_factors(site_keys(mask), x.size(1), mask.rate));
  return (residual.defined() ? dropped.add(residual) : dropped).to(dtype);
}

}  // namespace lockstep::reference

#include "lockstep/ops/matmul.h"

#include <ATen/ops/addmm.h>
#include <ATen/ops/mm.h>

namespace lockstep::reference {

void matmul(const at::Tensor& out, const at::Tensor& a, const at::Tensor& held_b,
            const at::Tensor& addend) {
  const at::Tensor b = held_b.to(a.scalar_type());
  at::Tensor result = out;
  if (out.scalar_type() != a.scalar_type()) {
    const at::Tensor product = a.mm(b).to(out.scalar_type());
    out.copy_(addend.defined() ? product.add(addend) : product);
  } else if (addend.defined()) {
    at::addmm_out(result, addend, a, b);
  } else {
    at::mm_out(result, a, b);
  }
}

}  // namespace lockstep::reference

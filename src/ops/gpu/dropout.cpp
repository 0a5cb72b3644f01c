#include "lockstep/ops/dropout.h"

#include "launch.h"

namespace lockstep::cuda {

at::Tensor dropout(const at::Tensor& x, const DropoutMask& mask, const at::Tensor& residual,
                   at::ScalarType dtype) {
  at::Tensor y = x.new_empty(x.sizes(), dtype);
  gpu::Launch launch;
  const kernels::Dropout arguments{
      .input_element = gpu::element_of(x.scalar_type()),
      .output_element = gpu::element_of(dtype),
      .x = launch.pointer(x.contiguous(), x.scalar_type()),
      .residual = launch.pointer<float>(residual.defined() ? residual.contiguous() : residual),
      .y = launch.pointer(y, dtype),
      .mask = launch.mask(mask),
      .rows = gpu::size_of(x, 0),
      .columns = gpu::size_of(x, 1)};
  launch.run("lockstep::dropout", arguments);
  return y;
}

}  // namespace lockstep::cuda

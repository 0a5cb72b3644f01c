#include "lockstep/ops/matmul.h"

#include <ATen/ops/addmm.h>
#include <ATen/ops/mm.h>

namespace lockstep::gpu {

// cuBLAS writes a half-precision matmul's result directly into an fp32 gradient, with no copy.
void matmul(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b,
            const at::Tensor& addend) {
  at::Tensor result = out;
  if (out.scalar_type() == a.scalar_type()) {
    reference::matmul(out, a, b, addend);
  } else if (addend.defined()) {
    at::addmm_out(result, addend, a, b.to(a.scalar_type()), out.scalar_type());
  } else {
    at::mm_out(result, a, b.to(a.scalar_type()), out.scalar_type());
  }
}

}  // namespace lockstep::gpu

#include "lockstep/ops/matmul.h"

#include <ATen/ops/empty.h>

#include <algorithm>

#include "gemm.h"

namespace lockstep::cpu {
namespace {

Matrix matrix_of(const at::Tensor& x) {
  // The stride of a dimension of size 1 is arbitrary, and oneDNN checks it all the same.
  if (x.stride(1) == 1 || x.size(1) == 1) {
    return {x.data_ptr<float>(), std::max(x.stride(0), x.size(1))};
  }
  TORCH_CHECK(x.stride(0) == 1 || x.size(0) == 1, "a matrix needs one dense dimension");
  return {x.data_ptr<float>(), std::max(x.stride(1), x.size(0)), true};
}

}  // namespace

// Half-precision inputs are widened first, as most CPUs have no fast product for them. Like a
// tensor core, this sums in fp32 and rounds once.
void matmul(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b,
            const at::Tensor& addend) {
  const at::Tensor wide =
      out.scalar_type() == at::kFloat ? out : at::empty(out.sizes(), at::kFloat);
  if (addend.defined() && !addend.is_same(wide)) wide.copy_(addend);
  const at::Tensor left = a.to(at::kFloat);
  const at::Tensor right = b.to(at::kFloat);
  gemm(matrix_of(wide), matrix_of(left), matrix_of(right), a.size(0), b.size(1), a.size(1), 1,
       addend.defined() ? 1 : 0);
  if (!wide.is_same(out)) out.copy_(wide);
}

}  // namespace lockstep::cpu

#include "lockstep/ops/matmul.h"

#include <ATen/ops/empty.h>

#include <algorithm>

#include "short_gemm.h"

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

void multiply(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b, bool add) {
  const std::int64_t m = a.size(0);
  const std::int64_t n = b.size(1);
  const std::int64_t k = a.size(1);
  if (suits_short_gemm(matrix_of(a), m, n, k)) {
    short_gemm(matrix_of(out), matrix_of(a), matrix_of(b), m, n, k, add);
  } else {
    gemm(matrix_of(out), matrix_of(a), matrix_of(b), m, n, k, 1, add ? 1 : 0);
  }
}

/// Upcasts `b` a panel at a time, to avoid an fp32 copy of a large weight.
void multiply_upcasting(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b, bool add) {
  constexpr std::int64_t kPanelElements = 1 << 19;
  constexpr std::int64_t kLeastLines = 256;
  const std::int64_t outer = b.stride(1) == 1 ? 0 : 1;
  const std::int64_t lines = std::max(kLeastLines, kPanelElements / b.size(1 - outer));
  for (std::int64_t first = 0; first < b.size(outer); first += lines) {
    const std::int64_t count = std::min(lines, b.size(outer) - first);
    const at::Tensor panel = b.narrow(outer, first, count).to(at::kFloat);
    if (outer == 0) {
      multiply(out, a.narrow(1, first, count), panel, add || first > 0);
    } else {
      multiply(out.narrow(1, first, count), a, panel, add);
    }
  }
}

}  // namespace

// Half-precision inputs are upcast first, as most CPUs have no fast half-precision GEMM. Like a
// tensor core, this accumulates in fp32 and rounds once.
void matmul(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b,
            const at::Tensor& addend) {
  const at::Tensor wide =
      out.scalar_type() == at::kFloat ? out : at::empty(out.sizes(), at::kFloat);
  if (addend.defined() && !addend.is_same(wide)) wide.copy_(addend);
  const at::Tensor right = a.scalar_type() == at::kFloat ? b : b.to(a.scalar_type());
  (right.scalar_type() == at::kFloat ? multiply : multiply_upcasting)(wide, a.to(at::kFloat), right,
                                                                      addend.defined());
  if (!wide.is_same(out)) out.copy_(wide);
}

}  // namespace lockstep::cpu

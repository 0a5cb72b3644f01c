#include "lockstep/ops/dropout.h"

#include <ATen/Parallel.h>
#include <ATen/ops/empty_like.h>

#include "vectorized.h"

namespace lockstep::cpu {
namespace {

using namespace arithmetic;

LOCKSTEP_VECTORIZED void drop_row(const float* x, const float* residual, float* y, int columns,
                                  std::uint32_t key, DropRate rate) {
  if (residual == nullptr) {
#pragma omp simd
    for (int i = 0; i < columns; ++i) y[i] = x[i] * dropout_factor(key, i, rate);
  } else {
#pragma omp simd
    for (int i = 0; i < columns; ++i) y[i] = (x[i] * dropout_factor(key, i, rate)) + residual[i];
  }
}

}  // namespace

at::Tensor dropout(const at::Tensor& x, const DropoutMask& mask, const at::Tensor& residual,
                   at::ScalarType dtype) {
  const at::Tensor input = x.to(at::kFloat).contiguous();
  const at::Tensor added = residual.defined() ? residual.contiguous() : residual;
  const at::Tensor output = at::empty_like(input);
  const float* in = input.const_data_ptr<float>();
  const float* add = added.defined() ? added.const_data_ptr<float>() : nullptr;
  auto* out = output.data_ptr<float>();
  const auto* keys = mask.row_keys.const_data_ptr<std::int32_t>();
  const auto columns = static_cast<int>(x.size(1));
  const DropRate rate = drop_rate(mask.rate);
  at::parallel_for(0, x.size(0), row_grain(columns), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) {
      const std::int64_t start = row * columns;
      drop_row(in + start, add != nullptr ? add + start : nullptr, out + start, columns,
               keyed_bits(keys[row], mask.site), rate);
    }
  });
  return output.to(dtype);
}

}  // namespace lockstep::cpu

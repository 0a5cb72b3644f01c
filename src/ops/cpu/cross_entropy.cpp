#include "lockstep/ops/cross_entropy.h"

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <vector>

#include "lockstep/ops/detail/capped_cross_entropy.h"
#include "soft_cap.h"
#include "vectorized.h"

namespace lockstep::cpu {
namespace {

using namespace arithmetic;

LOCKSTEP_VECTORIZED float log_sum_exp(const float* logits, int classes) {
  const float top = largest(logits, classes);
  // Short fp32 sums, added in fp64: a vocabulary is too long for one.
  constexpr int kRun = 2048;
  double total = 0;
  for (int start = 0; start < classes; start += kRun) {
    const int end = std::min(classes, start + kRun);
    float sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(16)
    for (int i = start; i < end; ++i) sum += exponential(logits[i] - top);
    total += sum;
  }
  return static_cast<float>(top + std::log(total));
}

LOCKSTEP_VECTORIZED void to_gradient(float* logits, int classes, float log_sum, int target,
                                     float scale) {
#pragma omp simd
  for (int i = 0; i < classes; ++i)
    logits[i] = logit_gradient(logits[i], log_sum, i == target, scale);
}

/// Caps a copy of the row, which it returns. The row itself gets the slopes if they are `wanted`.
LOCKSTEP_VECTORIZED float* capped_copy(float* row, std::vector<float>& copy, float cap,
                                       bool wanted) {
  std::copy_n(row, copy.size(), copy.begin());
  cap_row(copy.data(), wanted ? row : nullptr, static_cast<int>(copy.size()), cap);
  return copy.data();
}

/// `cap` is 0 for none.
at::Tensor losses_of(const at::Tensor& logits, const at::Tensor& targets, int classes,
                     const at::Tensor& gradient_scale, float cap) {
  const at::Tensor wide = logits.to(at::kFloat);
  at::Tensor losses = at::empty({logits.size(0)}, at::kFloat);
  auto* data = wide.data_ptr<float>();
  auto* loss = losses.data_ptr<float>();
  const auto* target = targets.const_data_ptr<std::int64_t>();
  const float* scale = gradient_scale.defined() ? gradient_scale.const_data_ptr<float>() : nullptr;
  const bool per_row = scale != nullptr && gradient_scale.numel() > 1;
  const std::int64_t columns = logits.size(1);
  at::parallel_for(
      0, logits.size(0), row_grain(columns), [&](std::int64_t begin, std::int64_t end) {
        std::vector<float> copy(cap > 0 ? classes : 0);
        for (std::int64_t i = begin; i < end; ++i) {
          float* row = data + (i * columns);
          float* used = cap > 0 ? capped_copy(row, copy, cap, scale != nullptr) : row;
          const float log_sum = log_sum_exp(used, classes);
          loss[i] = log_sum - used[target[i]];
          if (scale == nullptr) continue;
          to_gradient(used, classes, log_sum, static_cast<int>(target[i]), scale[per_row ? i : 0]);
          if (cap > 0) multiply_row(row, used, classes);
          std::fill(row + classes, row + columns, 0.0F);
        }
      });
  if (scale != nullptr && !wide.is_same(logits)) logits.copy_(wide);
  return losses;
}

}  // namespace

at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& targets, std::int64_t classes,
                         const at::Tensor& gradient_scale) {
  return losses_of(logits, targets, static_cast<int>(classes), gradient_scale, 0);
}

at::Tensor capped_cross_entropy(const Ops& /*ops*/, const at::Tensor& logits,
                                const at::Tensor& targets, std::int64_t classes,
                                const at::Tensor& gradient_scale, double cap) {
  return losses_of(logits, targets, static_cast<int>(classes), gradient_scale,
                   static_cast<float>(cap));
}

}  // namespace lockstep::cpu

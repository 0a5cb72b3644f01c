#include "lockstep/ops/norm.h"

#include <ATen/Parallel.h>
#include <ATen/ops/empty_like.h>

#include <algorithm>

#include "lockstep/base/rounding.h"
#include "vectorized.h"

namespace lockstep::cpu {
namespace {

struct Moments {
  float mean, inverse_std;
};

/// `bias` is null for RMSNorm.
LOCKSTEP_VECTORIZED Moments normalize_row(const float* x, const float* weight, const float* bias,
                                          float* y, int size, float epsilon) {
  float mean = 0;
  if (bias != nullptr) {
#pragma omp simd reduction(+ : mean) simdlen(16)
    for (int i = 0; i < size; ++i) mean += x[i];
    mean /= static_cast<float>(size);
  }
  float squares = 0;
#pragma omp simd reduction(+ : squares) simdlen(16)
  for (int i = 0; i < size; ++i) squares += (x[i] - mean) * (x[i] - mean);
  const float inverse_std = 1 / sqrtf((squares / static_cast<float>(size)) + epsilon);
  if (bias != nullptr) {
#pragma omp simd
    for (int i = 0; i < size; ++i) y[i] = ((x[i] - mean) * inverse_std * weight[i]) + bias[i];
  } else {
#pragma omp simd
    for (int i = 0; i < size; ++i) y[i] = x[i] * inverse_std * weight[i];
  }
  return {mean, inverse_std};
}

/// `sums` gathers the weight's gradient, then the bias's. `addend` may be null.
LOCKSTEP_VECTORIZED void row_backward(const float* x, const float* dy, const float* weight,
                                      const float* addend, float* dx, float* sums, int size,
                                      Moments moments, bool centred) {
  const float mean = moments.mean;
  const float inverse_std = moments.inverse_std;
  float shift = 0;
  float stretch = 0;
#pragma omp simd reduction(+ : shift, stretch) simdlen(16)
  for (int i = 0; i < size; ++i) {
    const float unit = (x[i] - mean) * inverse_std;
    sums[i] += dy[i] * unit;
    sums[size + i] += dy[i];
    shift += dy[i] * weight[i];
    stretch += dy[i] * weight[i] * unit;
  }
  shift = centred ? shift / static_cast<float>(size) : 0;
  stretch *= inverse_std / static_cast<float>(size);
#pragma omp simd
  for (int i = 0; i < size; ++i)
    dx[i] = ((dy[i] * weight[i]) - shift - ((x[i] - mean) * stretch)) * inverse_std;
  if (addend == nullptr) return;
#pragma omp simd
  for (int i = 0; i < size; ++i) dx[i] += addend[i];
}

NormResult forward(const NormProblem& p) {
  const std::int64_t rows = p.x.size(0);
  const auto size = static_cast<int>(p.x.size(1));
  NormResult result{at::empty_like(p.x), {p.x.new_empty({rows, 1}), p.x.new_empty({rows, 1})}};
  const float* x = floats(p.x);
  const float* weight = floats(p.weight);
  const float* bias = floats(p.bias);
  float* y = floats(result.y);
  float* mean = floats(result.statistics.mean);
  float* inverse_std = floats(result.statistics.inverse_std);
  at::parallel_for(0, rows, row_grain(size), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) {
      const Moments moments = normalize_row(x + (row * size), weight, bias, y + (row * size), size,
                                            static_cast<float>(p.epsilon));
      mean[row] = moments.mean;
      inverse_std[row] = moments.inverse_std;
    }
  });
  return result;
}

NormGradients backward(const NormProblem& p, const NormStatistics& statistics, const at::Tensor& dy,
                       const at::Tensor& addend) {
  // Each run of rows has sums of its own, so the threads' number does not change the result.
  constexpr std::int64_t kRun = 32;
  const std::int64_t rows = p.x.size(0);
  const auto size = static_cast<int>(p.x.size(1));
  const at::Tensor d_input = at::empty_like(p.x);
  const at::Tensor partial = p.x.new_zeros({divide_up(rows, kRun), 2, size});
  const float* x = floats(p.x);
  const float* d_output = floats(dy);
  const float* weight = floats(p.weight);
  const float* added = floats(addend);
  const float* mean = floats(statistics.mean);
  const float* inverse_std = floats(statistics.inverse_std);
  float* dx = floats(d_input);
  float* sums = floats(partial);
  const bool centred = p.bias.defined();
  at::parallel_for(0, partial.size(0), 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin * kRun; row < std::min(rows, end * kRun); ++row) {
      const std::int64_t at = row * size;
      row_backward(x + at, d_output + at, weight, added != nullptr ? added + at : nullptr, dx + at,
                   sums + (row / kRun * 2 * size), size, {mean[row], inverse_std[row]}, centred);
    }
  });
  const at::Tensor totals = partial.sum(0);
  return {d_input, totals[0], centred ? totals[1] : at::Tensor()};
}

}  // namespace

NormOp norm() { return {forward, backward}; }

}  // namespace lockstep::cpu

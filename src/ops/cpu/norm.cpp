#include "lockstep/ops/detail/residual_norm.h"

#include <ATen/Parallel.h>

#include <algorithm>

#include "lockstep/base/rounding.h"
#include "row_dropout.h"
#include "vectorized.h"

namespace lockstep::cpu {
namespace {

struct Moments {
  float mean, inverse_std;
};

/// `bias` may be null.
LOCKSTEP_VECTORIZED Moments normalize_row(const float* x, const float* weight, const float* bias,
                                          float* y, int size, float epsilon, bool centred) {
  float mean = 0;
  if (centred) {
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
    for (int i = 0; i < size; ++i) y[i] = (x[i] - mean) * inverse_std * weight[i];
  }
  return {mean, inverse_std};
}

/// `addend` may be null.
LOCKSTEP_VECTORIZED void row_backward(const float* x, const float* dy, const float* weight,
                                      const float* addend, float* dx, int size, Moments moments,
                                      bool centred) {
  const float mean = moments.mean;
  const float inverse_std = moments.inverse_std;
  float shift = 0;
  float stretch = 0;
#pragma omp simd reduction(+ : shift, stretch) simdlen(16)
  for (int i = 0; i < size; ++i) {
    shift += dy[i] * weight[i];
    stretch += dy[i] * weight[i] * ((x[i] - mean) * inverse_std);
  }
  shift = centred ? shift / static_cast<float>(size) : 0;
  stretch *= inverse_std / static_cast<float>(size);
#pragma omp simd
  for (int i = 0; i < size; ++i)
    dx[i] = ((dy[i] * weight[i]) - shift - ((x[i] - mean) * stretch)) * inverse_std;
  if (addend != nullptr) add_row(dx, addend, size);
}

/// Each is null where that gradient is not wanted.
struct ParameterSums {
  float *weight, *bias, *branch_bias;
};

LOCKSTEP_VECTORIZED void add_to_sums(ParameterSums sums, const float* x, const float* dy,
                                     const float* d_branch, int size, Moments moments) {
  float* weight = sums.weight;
  const float mean = moments.mean;
  const float inverse_std = moments.inverse_std;
  if (weight != nullptr) {
#pragma omp simd
    for (int i = 0; i < size; ++i) weight[i] += dy[i] * ((x[i] - mean) * inverse_std);
  }
  if (sums.bias != nullptr) add_row(sums.bias, dy, size);
  if (sums.branch_bias != nullptr) add_row(sums.branch_bias, d_branch, size);
}

ResidualNormResult run_forward(const ResidualNormProblem& p) {
  const at::Tensor& x = p.norm.x;
  const std::int64_t rows = x.size(0);
  const auto size = static_cast<int>(x.size(1));
  const Fp32Rows residual(x);
  const Fp32Rows branch(p.branch);
  const Fp32Rows sum(p.branch.defined() ? x.new_empty(x.sizes()) : x);
  const Fp32Rows y(x.new_empty(x.sizes()));
  const RowDropout dropout(p.mask);
  const NormStatistics statistics{x.new_empty({rows, 1}), x.new_empty({rows, 1})};
  const float* weight = floats(p.norm.weight);
  const float* bias = floats(p.norm.bias);
  float* mean = floats(statistics.mean);
  float* inverse_std = floats(statistics.inverse_std);
  at::parallel_for(0, rows, row_grain(size), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      if (p.branch.defined()) dropout.apply(i, branch.row(i), residual.row(i), sum.row(i), size);
      const Moments moments =
          normalize_row(sum.row(i), weight, bias, y.row(i), size,
                        static_cast<float>(p.norm.epsilon), p.norm.is_layer_norm());
      mean[i] = moments.mean;
      inverse_std[i] = moments.inverse_std;
    }
  });
  return {sum.tensor(), y.tensor().to(p.dtype), p.y_fp32 ? y.tensor() : at::Tensor(), statistics};
}

ResidualGradient run_backward(const ResidualNormBackward& p) {
  // Each group of kRun rows has its own partial sums, so the thread count does not affect results.
  constexpr std::int64_t kRun = 32;
  const Fp32Rows x(p.norm.x);
  const std::int64_t rows = p.norm.x.size(0);
  const auto size = static_cast<int>(p.norm.x.size(1));
  const std::int64_t runs = divide_up(rows, kRun);
  const bool drops = p.has_branch && p.mask.rate > 0;
  const Fp32Rows dy(p.whole_dy());
  const Fp32Rows later(p.later.fp32());
  const Fp32Rows dx(p.norm.x.new_empty({rows, size}));
  const Fp32Rows d_branch(drops ? p.norm.x.new_empty({rows, size}) : dx.tensor());
  const RowDropout dropout(p.mask);
  const auto partial_sums = [&](const GradientSlot& slot) {
    return Fp32Rows(slot.wanted() ? slot.sum.new_zeros({runs, size}) : at::Tensor());
  };
  const Fp32Rows weight_sums = partial_sums(p.weight);
  const Fp32Rows bias_sums = partial_sums(p.bias);
  const Fp32Rows branch_sums = partial_sums(p.branch_bias);
  const bool centred = p.norm.is_layer_norm();
  const float* weight = floats(p.norm.weight);
  const float* mean = floats(p.statistics.mean);
  const float* inverse_std = floats(p.statistics.inverse_std);
  at::parallel_for(0, runs, 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin * kRun; i < std::min(rows, end * kRun); ++i) {
      const Moments moments{centred ? mean[i] : 0, inverse_std[i]};
      row_backward(x.row(i), dy.row(i), weight, later.row(i), dx.row(i), size, moments, centred);
      if (drops) dropout.apply(i, dx.row(i), nullptr, d_branch.row(i), size);
      add_to_sums({weight_sums.row(i / kRun), bias_sums.row(i / kRun), branch_sums.row(i / kRun)},
                  x.row(i), dy.row(i), d_branch.row(i), size, moments);
    }
  });
  p.weight.write_row_sum(weight_sums.tensor());
  p.bias.write_row_sum(bias_sums.tensor());
  p.branch_bias.write_row_sum(branch_sums.tensor());
  return {dx.tensor(), p.has_branch ? d_branch.tensor().to(p.dtype) : at::Tensor()};
}

NormResult plain_forward(const NormProblem& p) {
  const ResidualNormResult result = run_forward({p});
  return {result.y, result.statistics};
}

NormGradients plain_backward(const NormProblem& p, const NormStatistics& statistics,
                             const at::Tensor& dy, const at::Tensor& addend) {
  const GradientSlot weight{p.weight.new_empty(p.weight.sizes())};
  const GradientSlot bias{p.bias.defined() ? p.bias.new_empty(p.bias.sizes()) : p.bias};
  const ResidualGradient d = run_backward({.norm = p,
                                           .statistics = statistics,
                                           .dy_fp32 = dy,
                                           .later = {addend},
                                           .weight = weight,
                                           .bias = bias});
  return {d.residual, weight.sum, bias.sum};
}

}  // namespace

ResidualNormOp residual_norm() {
  return {[](const Ops& /*ops*/, const ResidualNormProblem& p) { return run_forward(p); },
          [](const Ops& /*ops*/, const ResidualNormBackward& p) { return run_backward(p); }};
}

NormOp norm() { return {plain_forward, plain_backward}; }

}  // namespace lockstep::cpu

#include "lockstep/ops/detail/residual_norm.h"

#include <algorithm>

#include "launch.h"

namespace lockstep::gpu {
namespace {

ResidualNormResult residual_norm_forward(const Ops& /*ops*/, const ResidualNormProblem& p) {
  const at::Tensor& x = p.norm.x;
  const auto room_if = [&](bool needed, at::IntArrayRef shape) {
    return needed ? x.new_empty(shape) : at::Tensor();
  };
  const at::Tensor sum = room_if(p.branch.defined(), x.sizes());
  const at::Tensor y = x.new_empty(x.sizes(), p.dtype);
  const at::Tensor y_fp32 = room_if(p.y_fp32 && p.dtype != at::kFloat, x.sizes());
  const NormStatistics statistics{room_if(p.norm.is_layer_norm(), {x.size(0), 1}),
                                  x.new_empty({x.size(0), 1})};
  Launch launch;
  const kernels::NormForward arguments{.element = element_of(p.dtype),
                                       .residual = launch.pointer<float>(x),
                                       .branch = launch.pointer(p.branch, p.dtype),
                                       .mask = launch.mask(p.mask),
                                       .weight = launch.pointer<float>(p.norm.weight),
                                       .bias = launch.pointer<float>(p.norm.bias),
                                       .epsilon = static_cast<float>(p.norm.epsilon),
                                       .sum = launch.pointer<float>(sum),
                                       .mean = launch.pointer<float>(statistics.mean),
                                       .inverse_std = launch.pointer<float>(statistics.inverse_std),
                                       .y = launch.pointer(y, p.dtype),
                                       .y_fp32 = launch.pointer<float>(y_fp32),
                                       .rows = size_of(x, 0),
                                       .columns = size_of(x, 1)};
  launch.run("lockstep::norm_forward", arguments);
  return {sum.defined() ? sum : x, y, p.y_fp32 && p.dtype == at::kFloat ? y : y_fp32, statistics};
}

ResidualGradient residual_norm_backward(const Ops& /*ops*/, const ResidualNormBackward& p) {
  // Each block sums its rows' columns in registers. Four blocks fit on an SM.
  constexpr std::int64_t kMostBlocks = 512;
  const at::Tensor& x = p.norm.x;
  const bool undropped = p.has_branch && p.mask.rate == 0;
  // A second bf16 tensor holds the rounding error, for 8 more bits. In fp16 that would underflow.
  const bool split = undropped && p.may_split && p.dtype == at::kBFloat16;
  const bool one_tensor = undropped && p.dtype == at::kFloat;
  const at::Tensor none;
  const at::Tensor residual = x.new_empty(x.sizes(), split ? p.dtype : at::kFloat);
  const at::Tensor branch = p.has_branch && !one_tensor ? x.new_empty(x.sizes(), p.dtype) : none;
  const bool later_split = p.later.is_split();
  Launch launch;
  ColumnSums sums(std::min(x.size(0), kMostBlocks));
  const kernels::NormBackward arguments{
      .element = element_of(p.dtype),
      .sum = launch.pointer<float>(x),
      .mean = launch.pointer<float>(p.norm.is_layer_norm() ? p.statistics.mean : none),
      .inverse_std = launch.pointer<float>(p.statistics.inverse_std),
      .weight = launch.pointer<float>(p.norm.weight),
      .dy = launch.pointer(p.dy, p.dtype),
      .dy_fp32 = launch.pointer<float>(p.dy_fp32),
      .later = launch.pointer<float>(later_split ? none : p.later.residual),
      .later_rounded = launch.pointer(later_split ? p.later.branch : none, p.dtype),
      .later_remainder = launch.pointer(later_split ? p.later.residual : none, p.dtype),
      .d_sum = launch.pointer<float>(split ? none : residual),
      .d_remainder = launch.pointer(split ? residual : none, p.dtype),
      .d_branch = launch.pointer(branch, p.dtype),
      .mask = launch.mask(p.mask),
      .weight_partials = sums.partials(launch, p.weight),
      .bias_partials = sums.partials(launch, p.bias),
      .branch_partials = sums.partials(launch, p.branch_bias),
      .rows = size_of(x, 0),
      .columns = size_of(x, 1),
      .partial_rows = sums.partial_rows()};
  launch.run("lockstep::norm_backward", arguments);
  sums.finish();
  return {residual, one_tensor ? residual : branch};
}

}  // namespace

ResidualNormOp residual_norm() { return {residual_norm_forward, residual_norm_backward}; }

}  // namespace lockstep::gpu

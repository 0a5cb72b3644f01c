#include "lockstep/ops/detail/mlp_activation.h"

#include "../activation_function.h"
#include "launch.h"

namespace lockstep::gpu {
namespace {

kernels::ActivationForward arguments_of(Launch& launch, const MlpActivation& p,
                                        const at::Tensor& y) {
  const at::ScalarType dtype = p.x.scalar_type();
  return {.element = element_of(dtype),
          .function = function_of(p.kind),
          .x = launch.matrix(p.x, dtype),
          .factor = launch.matrix(p.factor, dtype),
          .y = launch.matrix(y, dtype),
          .x_bias = launch.pointer<float>(p.x_bias),
          .factor_bias = launch.pointer<float>(p.factor_bias),
          .rows = size_of(p.x, 0),
          .columns = size_of(p.x, 1)};
}

at::Tensor mlp_activation_forward(const Ops& /*ops*/, const MlpActivation& p) {
  at::Tensor y = p.x.new_empty(p.x.sizes());
  Launch launch;
  launch.run("lockstep::activation_forward", arguments_of(launch, p, y));
  return y;
}

void mlp_activation_backward(const Ops& /*ops*/, const MlpActivation& p, const at::Tensor& dy,
                             const MlpActivationGradients& gradients, bool restore_y) {
  const at::ScalarType dtype = p.x.scalar_type();
  Launch launch;
  ColumnSums sums = ColumnSums::of_tiles(p.x.size(0));
  const kernels::ActivationBackward arguments{
      .forward = arguments_of(launch, p, restore_y ? dy : at::Tensor()),
      .dy = launch.matrix(dy, dtype),
      .dx = launch.matrix(gradients.x, dtype),
      .d_factor = launch.matrix(gradients.factor, dtype),
      .x_partials = sums.partials(launch, gradients.x_bias),
      .factor_partials = sums.partials(launch, gradients.factor_bias),
      .partial_rows = sums.partial_rows()};
  launch.run("lockstep::activation_backward", arguments);
  sums.finish();
}

}  // namespace

MlpActivationOp mlp_activation() { return {mlp_activation_forward, mlp_activation_backward}; }

}  // namespace lockstep::gpu

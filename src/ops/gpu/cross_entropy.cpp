#include "lockstep/ops/cross_entropy.h"

#include "launch.h"

namespace lockstep::cuda {

at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& targets, std::int64_t classes,
                         const at::Tensor& gradient_scale) {
  at::Tensor losses = logits.new_empty({logits.size(0)}, at::kFloat);
  gpu::Launch launch;
  const kernels::CrossEntropy arguments{
      .element = gpu::element_of(logits.scalar_type()),
      .logits = launch.pointer(logits, logits.scalar_type()),
      .targets = launch.pointer<std::int64_t>(targets),
      .gradient_scale = launch.pointer<float>(gradient_scale),
      .losses = launch.pointer<float>(losses),
      .rows = gpu::size_of(logits, 0),
      .columns = gpu::size_of(logits, 1),
      .classes = static_cast<int>(classes),
      .scale_per_row = gradient_scale.defined() && gradient_scale.numel() > 1};
  if (gradient_scale.defined()) launch.pointer(logits, logits.scalar_type());  // Written too.
  launch.run("lockstep::cross_entropy", arguments);
  return losses;
}

}  // namespace lockstep::cuda

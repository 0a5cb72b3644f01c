#include "lockstep/ops/cross_entropy.h"

#include "launch.h"
#include "lockstep/ops/detail/capped_cross_entropy.h"

namespace lockstep::cuda {
namespace {

at::Tensor losses_of(const at::Tensor& logits, const at::Tensor& targets, int classes,
                     const at::Tensor& gradient_scale, float cap) {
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
      .classes = classes,
      .scale_per_row = gradient_scale.defined() && gradient_scale.numel() > 1,
      .cap = cap};
  if (gradient_scale.defined()) launch.pointer(logits, logits.scalar_type());  // Written too.
  launch.run("lockstep::cross_entropy", arguments);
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

}  // namespace lockstep::cuda

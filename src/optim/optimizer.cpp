#include <algorithm>

#include "optimizers.h"

namespace lockstep {

WeightShard own_views(const Parameters& parameters, const Parameter& parameter, const Piece& piece,
                      std::int64_t count) {
  const std::int64_t first = piece.extent.begin - parameter.offset;
  WeightShard views{piece.rank,
                    first,
                    count,
                    parameters.values(),
                    parameters.gradients(),
                    parameters.operand_copy()};
  std::int64_t start = piece.extent.begin;
  if (!parameter.shards.empty()) {
    views = *std::ranges::find(parameter.shards, first, &WeightShard::first);
    start = 0;
  }
  for (at::Tensor* tensor : {&views.value, &views.gradient, &views.operand}) {
    if (tensor->defined()) *tensor = tensor->narrow(0, start, count);
  }
  return views;
}

std::int64_t optimizer_state_bytes(OptimizerKind kind, const Parameters& parameters) {
  constexpr std::int64_t kFloat = sizeof(float);
  const std::int64_t length = parameters.end_offset();
  if (kind == OptimizerKind::kAdamW) return 2 * kFloat * length;
  if (kind == OptimizerKind::kAdamW8bit)
    return 2 * (length + (kFloat * length / arithmetic::kQuantizationBlock));
  std::int64_t bytes = 0;
  for (const Parameter& parameter : parameters)
    bytes += kFloat * c10::sum_integers(parameter.shape);
  return bytes;
}

std::unique_ptr<Optimizer> make_optimizer(const OptimizerSettings& settings,
                                          const Parameters& parameters, const Sharding& sharding,
                                          const Ops& ops) {
  if (settings.optim == OptimizerKind::kAdafactor) return make_adafactor(settings, parameters, ops);
  return make_adamw(settings, parameters, sharding, ops);
}

}  // namespace lockstep

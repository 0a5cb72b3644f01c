#include "optimizers.h"

namespace lockstep {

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

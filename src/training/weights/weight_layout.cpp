#include "lockstep/training/detail/weight_layout.h"

#include "lockstep/optim/optimizer.h"
#include "lockstep/training/detail/buckets.h"

namespace lockstep {
namespace {

bool is_block_matrix(const Architecture& model, const Parameter& parameter) {
  const int group = parameter.group->index;
  return parameter.role == ParameterRole::kMatrix && group > 0 && group <= std::ssize(model.layers);
}

bool is_in_4_bits(const Architecture& model, const Parameter& parameter) {
  return model.lora && model.lora->nf4 && parameter.frozen && is_block_matrix(model, parameter);
}

bool is_spread(const Architecture& model, const Parameter& parameter, Sharded sharded) {
  if (sharded == Sharded::kNothing || (model.lora && !parameter.frozen)) return false;
  // A shard of a transposed matrix's codes is no range of the matrix as it is saved.
  if (is_block_matrix(model, parameter))
    return !model.transposed_weights || !is_in_4_bits(model, parameter);
  // The embedding lookup reads the master weights.
  return parameter.role == ParameterRole::kVocabulary &&
         (sharded == Sharded::kModel || parameter.group->index > 0);
}

std::vector<WeightUnit> make_units(Model& model, LayoutTarget target) {
  const Architecture& shape = model.architecture;
  if (target.sharded == Sharded::kNothing && !(shape.lora && shape.lora->nf4)) return {};
  const auto selected = [&](const Parameter& parameter) {
    return is_in_4_bits(shape, parameter) || is_spread(shape, parameter, target.sharded);
  };
  return model.parameters.set_apart(selected, target.ranks,
                                    target.sharded == Sharded::kMasterWeights);
}

Sharding sharding_of(const Model& model, const Job& job, LayoutTarget target,
                     const std::vector<WeightUnit>& units) {
  std::vector<Extent> regions = {{0, model.parameters.values_length(target.ranks)}};
  for (const WeightUnit& unit : units) {
    if (!unit.parameters[0]->frozen) regions.push_back({unit.begin, unit.length});
  }
  const std::int64_t length = model.parameters.buffer_length(target.ranks);
  const bool has_shards = regions.size() > 1;
  // With shard_model a unit is gathered and reduced in one piece.
  const bool whole_units = has_shards && target.sharded == Sharded::kModel;
  return {regions, whole_units ? length : bucket_length(length, target.on_cpu), target.ranks,
          target.rank, has_shards || shards_state(job.optimizer)};
}

}  // namespace

at::ScalarType matmul_dtype(const HardwareSettings& settings) {
  if (settings.bf16) return at::kBFloat16;
  return settings.fp16 ? at::kHalf : at::kFloat;
}

Sharded choose_sharded(const Job& job, const Architecture& model, int ranks) {
  if (ranks == 1) return Sharded::kNothing;
  if (job.hardware.shard_model.value_or(false)) return Sharded::kModel;
  const bool half = matmul_dtype(job.hardware) != at::kFloat;
  return half && !model.lora && shards_state(job.optimizer) ? Sharded::kMasterWeights
                                                            : Sharded::kNothing;
}

WeightLayout::WeightLayout(Model& of, const Job& job, LayoutTarget on)
    : model(&of),
      target(on),
      dtype(matmul_dtype(job.hardware)),
      units(make_units(of, on)),
      sharding(sharding_of(of, job, on, units)) {}

bool WeightLayout::is_quantized(const WeightUnit& unit) const {
  return is_in_4_bits(model->architecture, *unit.parameters[0]);
}

bool WeightLayout::is_sharded(const WeightUnit& unit) const {
  return is_spread(model->architecture, *unit.parameters[0], target.sharded);
}

at::ScalarType WeightLayout::stored_dtype(const WeightUnit& unit) const {
  if (is_quantized(unit)) return at::kByte;
  return unit.parameters[0]->frozen ? model->parameters.frozen_dtype() : at::kFloat;
}

std::int64_t WeightLayout::stored_bytes(const WeightUnit& unit, std::int64_t elements) const {
  if (is_quantized(unit)) return elements / 2;
  return elements * static_cast<std::int64_t>(c10::elementSize(stored_dtype(unit)));
}

}  // namespace lockstep

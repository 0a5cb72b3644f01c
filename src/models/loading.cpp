#include "lockstep/models/loading.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "lockstep/base/error.h"
#include "lockstep/base/hash.h"
#include "lockstep/models/detail/adapter.h"
#include "stored_weights.h"

namespace lockstep {
namespace {

constexpr std::int64_t kChunkElements = 1 << 21;

void initialize(const Parameter& parameter, std::uint64_t seed) {
  if (parameter.role == ParameterRole::kBias || parameter.role == ParameterRole::kAdapterUp) return;
  if (parameter.role == ParameterRole::kNormScale) {
    parameter.value.fill_(1);
    return;
  }
  // Drawn on the host and keyed by name, so every rank and device starts alike.
  const at::Generator generator = at::detail::createCPUGenerator(mix(seed, hash64(parameter.name)));
  const at::Tensor drawn = at::empty(parameter.shape, at::kFloat);
  const double bound = 1 / std::sqrt(parameter.shape.back());  // PEFT's, for an adapter.
  parameter.value.copy_(parameter.is_adapter() ? drawn.uniform_(-bound, bound, generator)
                                               : drawn.normal_(0, parameter.init_std, generator));
}

/// Reads on several threads, which also spreads the page faults.
void read_rows(const at::Tensor& rows, const Weights& weights, const TensorInfo& stored,
               std::int64_t first_row) {
  const std::span values(rows.data_ptr<float>(), rows.numel());
  at::parallel_for(0, rows.numel(), kChunkElements / 8, [&](std::int64_t begin, std::int64_t end) {
    weights.read_floats(stored.name, (first_row * rows.size(1)) + begin,
                        values.subspan(begin, end - begin));
  });
}

/// Copies a stored tensor a chunk at a time. New vocabulary rows get the mean of the stored rows.
void copy_stored(const Parameter& parameter, const Weights& weights, const TensorInfo& stored) {
  const std::int64_t width = parameter.shape.back();
  const std::int64_t rows = stored.elements() / width;
  const at::Tensor destination = parameter.value.view({-1, width});
  const std::int64_t step = std::clamp<std::int64_t>(kChunkElements / width, 1, rows);
  const bool in_place = destination.is_cpu() && destination.scalar_type() == at::kFloat;
  const at::Tensor sums = at::zeros({width}, at::kDouble);
  for (std::int64_t first = 0; first < rows; first += step) {
    const at::Tensor target = destination.narrow(0, first, std::min(step, rows - first));
    const at::Tensor chunk = in_place ? target : at::empty(target.sizes(), at::kFloat);
    read_rows(chunk, weights, stored, first);
    target.copy_(chunk);
    sums.add_(chunk.sum(0));
  }
  if (!std::isfinite(sums.sum().item<double>()))
    spdlog::warn("{}: {} holds values that are not finite", weights.source().string(), stored.name);
  if (parameter.role == ParameterRole::kVocabulary && destination.size(0) > rows)
    destination.slice(0, rows).copy_(sums.div(rows).to(at::kFloat));
}

void load_tensor(const Parameter& parameter, const ModelSource& source,
                 const StoredTensor& stored) {
  const bool in_base = stored.file == &*source.weights;
  const std::vector<std::int64_t>& shape = stored.info->shape;
  std::vector<std::int64_t> expected = parameter.shape;
  // The job may have added rows.
  if (parameter.role == ParameterRole::kVocabulary || parameter.role == ParameterRole::kTokenRows) {
    const std::int64_t rows = in_base || shape.empty() ? source.stored_vocabulary : shape[0];
    expected[0] = std::clamp<std::int64_t>(rows, 1, expected[0]);
  }
  if (shape != expected) {
    throw InputError(
        "{}: tensor {} has shape {}, but {} calls for {}", stored.file->source().string(),
        stored.info->name, shape,
        (in_base || !parameter.is_adapter() ? source.config : source.adapter->config).source(),
        expected);
  }
  copy_stored(parameter, *stored.file, *stored.info);
}

/// Weights of layers that the config leaves out would otherwise be dropped silently.
void warn_of_unused_layers(const ModelSource& source, const std::set<std::string>& used) {
  const ModuleNames& names = source.architecture.names;
  std::vector<std::string> unused;
  for (const auto& [name, info] : source.weights->tensors()) {
    const bool in_layer =
        name.starts_with(names.prefix + names.layer) || name.starts_with(names.layer);
    if (in_layer && name.ends_with(".weight") && !used.contains(name)) unused.push_back(name);
  }
  if (unused.empty()) return;
  spdlog::warn("{}: {} tensors, such as {}, have no place in the model that {} describes",
               source.weights->source().string(), unused.size(), unused.front(),
               source.config.source());
}

void load_stored(const Model& model, const ModelSource& source, std::uint64_t seed,
                 const Heartbeat& heartbeat) {
  const ModuleNames& names = model.architecture.names;
  std::set<std::string> used;
  std::vector<std::string> seeded;
  for (const Parameter* weight : model.parameters.model_weights()) {
    const Parameter& parameter = *weight;
    const StoredTensor stored = find_stored(source, parameter.name);
    const bool is_new = parameter.name.starts_with(names.head_output + ".") ||
                        (!stored && parameter.name.starts_with(names.head_dense + "."));
    if (source.new_head && is_new) {
      initialize(parameter, seed);
      seeded.push_back(parameter.name);
      continue;
    }
    if (!stored) {
      throw InputError("{}: tensor {} is missing", source.weights->source().string(),
                       parameter.name);
    }
    load_tensor(parameter, source, stored);
    if (const TensorInfo* own = find_in_base(source, parameter.name)) used.insert(own->name);
    heartbeat();
  }
  if (!seeded.empty()) spdlog::info("A new head starts from the seed: {}", fmt::join(seeded, ", "));
  warn_of_unused_layers(source, used);
}

/// An adapter with a tensor that has no place would give another model than in PEFT.
void load_adapter(const Model& model, const ModelSource& source) {
  const StoredAdapter& adapter = *source.adapter;
  std::map<std::string, std::string> unused = adapter.names;
  for (const Parameter* weight : model.parameters.model_weights()) unused.erase(weight->name);
  for (const Parameter& parameter : model.parameters) {
    if (!parameter.is_adapter()) continue;
    if (const TensorInfo* stored = adapter.find(parameter.name)) {
      load_tensor(parameter, source, {&adapter.weights, stored});
      unused.erase(parameter.name);
    } else if (parameter.role != ParameterRole::kTokenRows) {
      throw InputError("{}: tensor {} is missing", adapter.weights.source().string(),
                       parameter.name);
    }
  }
  const Architecture& shape = model.architecture;
  for (const auto& [name, stored] : unused) {
    const bool repeats_table = shape.tied_head && name.starts_with(shape.names.head_output + ".") &&
                               name.find(".lora_") == std::string::npos;
    if (repeats_table) continue;
    throw InputError(
        "{}: tensor {} has no place in the model. LoRA is supported on the linear layers of the "
        "blocks; to use this adapter, merge it with PEFT first",
        adapter.weights.source().string(), stored);
  }
}

}  // namespace

void load_parameters(const Model& model, const ModelSource& source, std::uint64_t seed,
                     const Heartbeat& heartbeat) {
  if (source.weights) load_stored(model, source, seed, heartbeat);
  for (const Parameter& parameter : model.parameters) {
    if (source.weights && (!parameter.is_adapter() || parameter.role == ParameterRole::kTokenRows))
      continue;
    initialize(parameter, seed);
    heartbeat();
  }
  for (const Parameter& matrix : model.parameters.frozen()) {
    if (const auto& trained = matrix.token_rows)
      trained->rows->value.copy_(matrix.value.index_select(0, trained->indices));
  }
  if (source.adapter && model.architecture.lora) load_adapter(model, source);
  model.parameters.refresh_operands();
}

}  // namespace lockstep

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

namespace lockstep {
namespace {

constexpr std::int64_t kChunkElements = 1 << 21;

/// The stored tensor for a parameter's name, which older checkpoints spell in other ways.
const TensorInfo* find_stored(const ModelSource& source, const std::string& name) {
  std::vector<std::string> spellings = {name};
  const std::string module = name.substr(0, name.rfind('.'));
  if (module.ends_with("LayerNorm"))
    spellings.push_back(module + (name.ends_with("bias") ? ".beta" : ".gamma"));
  const std::string& prefix = source.architecture.names.prefix;
  const auto& stored = source.weights->tensors();
  for (const std::string& spelling : spellings) {
    auto found = stored.find(spelling);
    if (found == stored.end() && spelling.starts_with(prefix))
      found = stored.find(spelling.substr(prefix.size()));
    if (found != stored.end()) return &found->second;
  }
  return nullptr;
}

std::string token_table_name(const Architecture& model) {
  return model.names.prefix + model.names.token_embedding + ".weight";
}

const TensorInfo* find_stored_head(const ModelSource& source) {
  return find_stored(source, source.architecture.names.head_output + ".weight");
}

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

/// Threads share the reading, and with it the first touch of the pages.
void read_rows(const at::Tensor& rows, const Weights& weights, const TensorInfo& stored,
               std::int64_t first_row) {
  const std::span values(rows.data_ptr<float>(), rows.numel());
  at::parallel_for(0, rows.numel(), kChunkElements / 8, [&](std::int64_t begin, std::int64_t end) {
    weights.read_floats(stored.name, (first_row * rows.size(1)) + begin,
                        values.subspan(begin, end - begin));
  });
}

/// Copies a stored tensor a chunk at a time. Rows that it lacks get the mean of its own.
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
  if (destination.size(0) > rows) destination.slice(0, rows).copy_(sums.div(rows).to(at::kFloat));
}

void check_shape(const Parameter& parameter, const ModelSource& source, const TensorInfo& stored) {
  std::vector<std::int64_t> expected = parameter.shape;
  if (parameter.role == ParameterRole::kVocabulary) expected[0] = source.stored_vocabulary;
  if (stored.shape != expected) {
    throw InputError("{}: tensor {} has shape {}, but {} calls for {}",
                     source.weights->source().string(), stored.name, stored.shape,
                     source.config.source(), expected);
  }
}

/// Weights of layers that the config leaves out would otherwise vanish without a word.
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
    const TensorInfo* stored = find_stored(source, parameter.name);
    if (stored == nullptr && model.architecture.tied_head &&
        parameter.name == token_table_name(model.architecture)) {
      stored = find_stored_head(source);
    }
    const bool is_new = parameter.name.starts_with(names.head_output + ".") ||
                        (stored == nullptr && parameter.name.starts_with(names.head_dense + "."));
    if (source.new_head && is_new) {
      initialize(parameter, seed);
      seeded.push_back(parameter.name);
      continue;
    }
    if (stored == nullptr) {
      throw InputError("{}: tensor {} is missing", source.weights->source().string(),
                       parameter.name);
    }
    check_shape(parameter, source, *stored);
    copy_stored(parameter, *source.weights, *stored);
    used.insert(stored->name);
    heartbeat();
  }
  if (!seeded.empty()) spdlog::info("A new head starts from the seed: {}", fmt::join(seeded, ", "));
  warn_of_unused_layers(source, used);
}

}  // namespace

void load_parameters(const Model& model, const ModelSource& source, std::uint64_t seed,
                     const Heartbeat& heartbeat) {
  if (source.weights) load_stored(model, source, seed, heartbeat);
  for (const Parameter& parameter : model.parameters) {
    if (source.weights && !parameter.is_adapter()) continue;
    initialize(parameter, seed);
    heartbeat();
  }
  model.parameters.refresh_operands();
}

bool stores_separate_head(const ModelSource& source) {
  const TensorInfo* head = find_stored_head(source);
  const TensorInfo* table = find_stored(source, token_table_name(source.architecture));
  if (head == nullptr || table == nullptr) return false;
  if (head->shape != table->shape) return true;
  for (std::int64_t first = 0; first < head->elements(); first += kChunkElements) {
    std::vector<float> of_head(std::min(kChunkElements, head->elements() - first));
    std::vector<float> of_table(of_head.size());
    source.weights->read_floats(head->name, first, of_head);
    source.weights->read_floats(table->name, first, of_table);
    if (of_head != of_table) return true;
  }
  return false;
}

std::optional<std::int64_t> stored_labels(const ModelSource& source) {
  const TensorInfo* head = source.weights ? find_stored_head(source) : nullptr;
  if (head == nullptr || head->shape.empty()) return std::nullopt;
  return head->shape[0];
}

}  // namespace lockstep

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
#include <utility>

#include "lockstep/base/error.h"
#include "lockstep/base/hash.h"
#include "lockstep/models/detail/adapter.h"
#include "module_name.h"
#include "parameter_writer.h"
#include "stored_weights.h"

namespace lockstep {
namespace {

constexpr std::int64_t kChunkElements = 1 << 21;

/// Where values come from, and where their digest goes.
struct Loading {
  const ModelSource& source;
  std::uint64_t seed;
  const Heartbeat& heartbeat;
  WeightDigest digest{};
};

void initialize(const Parameter& parameter, Loading& loading) {
  if (parameter.role == ParameterRole::kBias || parameter.role == ParameterRole::kAdapterUp) return;
  // Drawn on the host and keyed by name, so every rank and device starts alike.
  const at::Generator generator =
      at::detail::createCPUGenerator(mix(loading.seed, hash64(parameter.name)));
  const double bound = 1 / std::sqrt(parameter.shape.back());  // PEFT's, for an adapter.
  ParameterWriter writer(parameter, loading.digest);
  const std::int64_t total = parameter.elements();
  for (std::int64_t first = 0; first < total && writer.wants(first, total - first);) {
    // PyTorch draws normal values in sixteens, so no chunk but the last may be ragged, or short.
    const std::int64_t count = total - first < 2 * kChunkElements ? total - first : kChunkElements;
    const at::Tensor chunk = writer.chunk(first, count);
    if (parameter.role == ParameterRole::kNormScale) {
      chunk.fill_(1);
    } else if (parameter.is_adapter()) {
      chunk.uniform_(-bound, bound, generator);
    } else {
      chunk.normal_(0, parameter.init_std, generator);
    }
    writer.write(std::exchange(first, first + count), chunk);
    loading.heartbeat();
  }
}

/// Reads on several threads, which also spreads the page faults.
void read_elements(const at::Tensor& chunk, const FoundTensor& stored, std::int64_t first) {
  const std::span values(chunk.data_ptr<float>(), chunk.numel());
  at::parallel_for(0, chunk.numel(), kChunkElements / 8, [&](std::int64_t begin, std::int64_t end) {
    stored.file->read_floats(stored.info->name, first + begin, values.subspan(begin, end - begin));
  });
}

/// Of a few stretches of a tensor. Two models that differ at all differ nearly everywhere.
std::uint64_t sample_digest(const FoundTensor& stored) {
  constexpr std::int64_t kSamples = 8;
  const std::int64_t total = stored.info->elements();
  const at::Tensor sample = at::empty({std::min<std::int64_t>(total, 1024)}, at::kFloat);
  std::uint64_t digest = 0;
  for (std::int64_t i = 0; i < kSamples; ++i) {
    const std::int64_t first = (total - sample.numel()) * i / (kSamples - 1);
    read_elements(sample, stored, first);
    digest += digest_of(stored.info->name, first, sample);
  }
  return digest;
}

std::int64_t rows_per_chunk(const Parameter& parameter, std::int64_t rows) {
  const std::int64_t fitting = std::max<std::int64_t>(1, kChunkElements / parameter.shape.back());
  if (!parameter.nf4) return fitting;
  return parameter.nf4->transposed ? rows : round_up(fitting, Nf4Scales::kBlock);
}

/// Trained token rows start as the rows of their matrix, in its dtype.
void start_token_rows(const Parameter& matrix, std::int64_t first_row, const at::Tensor& rows,
                      at::ScalarType dtype) {
  const TokenRows& trained = *matrix.token_rows;
  for (std::int64_t i = 0; i < std::ssize(trained.tokens); ++i) {
    if (const std::int64_t row = trained.tokens[i] - first_row; row >= 0 && row < rows.size(0))
      trained.rows->value[i].copy_(rows[row].to(dtype));
  }
}

/// Copies a stored tensor a chunk at a time. New vocabulary rows get the mean of the stored rows.
void copy_stored(const Parameter& parameter, const FoundTensor& stored, Loading& loading) {
  ParameterWriter writer(parameter, loading.digest);
  if (writer.is_partial()) loading.digest.samples += sample_digest(stored);
  const std::int64_t width = parameter.shape.back();
  const std::int64_t rows = stored.info->elements() / width;
  const bool is_vocabulary = parameter.role == ParameterRole::kVocabulary;
  const std::int64_t all_rows = is_vocabulary ? parameter.shape[0] : rows;
  const bool has_token_rows = parameter.token_rows && parameter.token_rows->rows->value.defined();
  const bool reads_all = has_token_rows || writer.wants(rows * width, (all_rows - rows) * width);
  const std::int64_t step = rows_per_chunk(parameter, rows);
  const at::Tensor sums = at::zeros({width}, at::kDouble);
  for (std::int64_t row = 0, count = 0; row < all_rows; row += count) {
    count = std::min(step, (row < rows ? rows : all_rows) - row);
    if (!reads_all && !writer.wants(row * width, count * width)) continue;
    const at::Tensor chunk = writer.chunk(row * width, count * width);
    const at::Tensor matrix = chunk.view({count, width});
    if (row < rows) {
      read_elements(chunk, stored, row * width);
      sums.add_(matrix.sum(0));
    } else {
      matrix.copy_(sums.div(rows).to(at::kFloat));
    }
    writer.write(row * width, chunk);
    if (has_token_rows)
      start_token_rows(parameter, row, matrix, loading.source.architecture.lora->frozen_dtype);
    loading.heartbeat();
  }
  if (!std::isfinite(sums.sum().item<double>())) {
    spdlog::warn("{}: {} holds values that are not finite", stored.file->source().string(),
                 stored.info->name);
  }
}

void load_tensor(const Parameter& parameter, const FoundTensor& stored, Loading& loading) {
  const ModelSource& source = loading.source;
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
  copy_stored(parameter, stored, loading);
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

void load_stored(const Model& model, Loading& loading) {
  const ModelSource& source = loading.source;
  const ModuleNames& names = model.architecture.names;
  std::set<std::string> used;
  std::vector<std::string> seeded;
  for (const Parameter* weight : model.parameters.model_weights()) {
    const Parameter& parameter = *weight;
    const FoundTensor stored = find_stored(source, parameter.name);
    const std::string module = module_of(parameter.name);
    const bool is_new =
        module == names.head_output || (!stored && names.head_modules().contains(module));
    if (source.new_head && is_new) {
      initialize(parameter, loading);
      seeded.push_back(parameter.name);
      continue;
    }
    if (!stored) {
      throw InputError("{}: tensor {} is missing", source.weights->source().string(),
                       parameter.name);
    }
    load_tensor(parameter, stored, loading);
    if (const TensorInfo* own = find_in_base(source, parameter.name)) used.insert(own->name);
  }
  if (!seeded.empty()) spdlog::info("A new head starts from the seed: {}", fmt::join(seeded, ", "));
  warn_of_unused_layers(source, used);
}

/// An adapter with a tensor that has no place would give another model than in PEFT.
void load_adapter(const Model& model, Loading& loading) {
  const StoredAdapter& adapter = *loading.source.adapter;
  std::map<std::string, std::string> unused = adapter.names;
  for (const Parameter* weight : model.parameters.model_weights()) unused.erase(weight->name);
  for (const Parameter& parameter : model.parameters) {
    if (!parameter.is_adapter()) continue;
    if (const TensorInfo* stored = adapter.find(parameter.name)) {
      load_tensor(parameter, {&adapter.weights, stored}, loading);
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

WeightDigest load_held_parameters(const Model& model, const ModelSource& source, std::uint64_t seed,
                                  const Heartbeat& heartbeat) {
  Loading loading{source, seed, heartbeat};
  if (source.weights) load_stored(model, loading);
  for (const Parameter& parameter : model.parameters) {
    if (source.weights && (!parameter.is_adapter() || parameter.role == ParameterRole::kTokenRows))
      continue;
    initialize(parameter, loading);
  }
  if (source.adapter && model.architecture.lora) load_adapter(model, loading);
  model.parameters.refresh_operands();
  return loading.digest;
}

void load_parameters(const Model& model, const ModelSource& source, std::uint64_t seed,
                     const Heartbeat& heartbeat) {
  load_held_parameters(model, source, seed, heartbeat);
}

}  // namespace lockstep

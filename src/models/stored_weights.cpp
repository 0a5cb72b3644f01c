#include "stored_weights.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lockstep/models/detail/adapter.h"
#include "lockstep/models/loading.h"
#include "module_name.h"

namespace lockstep {
namespace {

std::string table_name(const ModelSource& source) {
  return source.architecture.token_table_module() + ".weight";
}

std::string head_name(const ModelSource& source) {
  return source.architecture.names.head_output + ".weight";
}

std::vector<float> read_row(const FoundTensor& matrix, std::int64_t row) {
  std::vector<float> values(matrix.info->shape[1]);
  matrix.file->read_floats(matrix.info->name, row * std::ssize(values), values);
  return values;
}

double dot(const std::vector<float>& a, const std::vector<float>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

double length_of(const std::vector<float>& row) { return std::sqrt(dot(row, row)); }

double typical_length(const FoundTensor& matrix) {
  constexpr std::int64_t kSamples = 31;
  std::vector<double> lengths;
  for (std::int64_t i = 0; i < kSamples; ++i) {
    const double length = length_of(read_row(matrix, i * matrix.info->shape[0] / kSamples));
    lengths.push_back(std::isfinite(length) ? length : 0);
  }
  std::ranges::sort(lengths);
  return lengths[kSamples / 2];
}

}  // namespace

const TensorInfo* find_in_base(const ModelSource& source, const std::string& name) {
  std::vector<std::string> spellings = {name};
  const std::string module = module_of(name);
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

FoundTensor find_stored(const ModelSource& source, const std::string& name) {
  const Architecture& model = source.architecture;
  if (const TensorInfo* copy = source.adapter ? source.adapter->find(name) : nullptr)
    return {&source.adapter->weights, copy};
  const Weights* base = &*source.weights;
  if (const TensorInfo* own = find_in_base(source, name)) return {base, own};
  // Tied weights are stored once, under either name.
  if (name == table_name(source) && !model.names.replaced_tied_head.empty())
    return {base, find_in_base(source, model.names.replaced_tied_head + ".weight")};
  const bool was_tied = model.tied_head || (model.head_kind() == HeadKind::kToken &&
                                            source.adapter && source.adapter->unties(model));
  if (was_tied && name == table_name(source))
    return {base, find_in_base(source, head_name(source))};
  if (was_tied && name == head_name(source))
    return {base, find_in_base(source, table_name(source))};
  return {base, nullptr};
}

bool head_row_is_untrained(const ModelSource& source, TokenId token) {
  constexpr double kShort = 0.2;
  constexpr double kParallel = 0.999;
  const FoundTensor head = find_stored(source, head_name(source));
  if (!head || head.info->shape.size() != 2) return false;  // Loading reports it.
  const std::int64_t rows = head.info->shape[0];
  if (token >= rows) return true;
  const std::vector<float> row = read_row(head, token);
  const auto repeats = [&](std::int64_t neighbour) {
    if (neighbour < 0 || neighbour >= rows) return false;
    const std::vector<float> other = read_row(head, neighbour);
    return dot(row, other) > kParallel * length_of(row) * length_of(other);
  };
  return length_of(row) < kShort * typical_length(head) || repeats(token - 1) || repeats(token + 1);
}

bool stores_separate_head(const ModelSource& source) {
  constexpr std::int64_t kCompared = 1 << 21;
  const TensorInfo* head = find_in_base(source, head_name(source));
  const TensorInfo* table = find_in_base(source, table_name(source));
  if (head == nullptr || table == nullptr) return false;
  if (head->shape != table->shape) return true;
  for (std::int64_t first = 0; first < head->elements(); first += kCompared) {
    std::vector<float> of_head(std::min(kCompared, head->elements() - first));
    std::vector<float> of_table(of_head.size());
    source.weights->read_floats(head->name, first, of_head);
    source.weights->read_floats(table->name, first, of_table);
    if (of_head != of_table) return true;
  }
  return false;
}

std::optional<std::int64_t> stored_labels(const ModelSource& source) {
  const FoundTensor head = source.weights ? find_stored(source, head_name(source)) : FoundTensor();
  if (!head || head.info->shape.empty()) return std::nullopt;
  return head.info->shape[0];
}

}  // namespace lockstep

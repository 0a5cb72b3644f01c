#include "lockstep/models/parameters.h"

#include <algorithm>

#include "lockstep/ops/transfer.h"
#include "lockstep/ops/zeroed.h"
#include "module_name.h"

namespace lockstep {
namespace {

/// Undefined for a parameter that was set apart, and lies beyond the buffer.
at::Tensor view_of(const at::Tensor& flat, std::int64_t offset, at::IntArrayRef shape) {
  if (offset >= flat.numel()) return {};
  return flat.narrow(0, offset, c10::multiply_integers(shape)).view(shape);
}

/// Gives the parameters new offsets in their old order: first the others, then those selected.
/// Returns where those begin.
std::int64_t move_to_end(std::vector<Parameter*> parameters,
                         const std::function<bool(const Parameter&)>& selected,
                         std::int64_t alignment, std::vector<WeightUnit>& units) {
  std::ranges::sort(parameters, {}, &Parameter::offset);
  std::int64_t next = 0;
  const auto append = [&next](Parameter& parameter) {
    parameter.offset = std::exchange(next, next + parameter.room());
  };
  for (Parameter* parameter : parameters) {
    if (!selected(*parameter)) append(*parameter);
  }
  const std::int64_t begin = round_up(next, alignment);
  for (Parameter* parameter : parameters) {
    if (!selected(*parameter)) continue;
    if (units.empty() || units.back().group != parameter->group->index) {
      next = round_up(next, alignment);
      units.push_back({parameter->group->index, next});
    }
    append(*parameter);
    units.back().parameters.push_back(parameter);
    units.back().length = round_up(next - units.back().begin, alignment);
  }
  return begin;
}

}  // namespace

std::vector<std::int64_t> Parameter::padded_shape() const {
  constexpr std::int64_t kTensorCoreRows = 64;
  std::vector<std::int64_t> padded = shape;
  if (role == ParameterRole::kVocabulary) padded[0] = round_up(padded[0], kTensorCoreRows);
  return padded;
}

std::int64_t Parameter::room() const {
  return round_up(c10::multiply_integers(padded_shape()), kParameterAlignment);
}

std::vector<WeightShard> Parameter::parts() const {
  if (!shards.empty()) return shards;
  return {{.count = elements(), .value = value.defined() ? value.view(-1) : value}};
}

void Parameter::add_gradient(const at::Tensor& part) { claim_slot(this).write(part); }

const WeightGroup& Parameters::begin_group() {
  const WeightGroup& last = *groups_.back();
  if (trained_.empty() && frozen_.empty()) return last;
  return *groups_.emplace_back(
      std::make_shared<WeightGroup>(WeightGroup{last.index + 1, end_offset_, last.store}));
}

void Parameters::set_store(WeightStore& store) {
  for (const auto& group : groups_) group->store = &store;
}

Parameter& Parameters::add(std::string name, std::vector<std::int64_t> shape, ParameterRole role,
                           double init_std) {
  Parameter parameter{std::move(name), std::move(shape), role, init_std};
  parameter.group = groups_.back();
  const std::string module = module_of(parameter.name);
  parameter.frozen = freezing_ && !parameter.is_adapter() && !trained_modules_.contains(module);
  std::int64_t& frozen_end = parameter.is_matrix() ? frozen_matrices_end_ : frozen_vectors_end_;
  std::int64_t& end = parameter.frozen ? frozen_end : end_offset_;
  parameter.offset = end;
  end += parameter.room();
  return (parameter.frozen ? frozen_ : trained_).emplace_back(std::move(parameter));
}

void Parameters::place_together(const std::vector<Parameter*>& matrices) {
  const bool frozen = matrices[0]->frozen;
  std::int64_t next = std::ranges::min(matrices, {}, &Parameter::offset)->offset;
  std::vector<Parameter*> others;
  for (Parameter& parameter : frozen ? frozen_ : trained_) {
    const bool shares_buffer = !frozen || parameter.is_matrix();
    if (shares_buffer && parameter.offset >= next && std::ranges::count(matrices, &parameter) == 0)
      others.push_back(&parameter);
  }
  std::ranges::sort(others, {}, &Parameter::offset);
  others.insert(others.begin(), matrices.begin(), matrices.end());
  for (Parameter* parameter : others)
    parameter->offset = std::exchange(next, next + parameter->room());
}

std::vector<WeightUnit> Parameters::set_apart(const std::function<bool(const Parameter&)>& selected,
                                              int shards, bool keep_operands) {
  std::vector<Parameter*> trained;
  trained.reserve(trained_.size());
  for (Parameter& parameter : trained_) trained.push_back(&parameter);
  std::vector<Parameter*> frozen;
  for (Parameter& parameter : frozen_) {
    if (parameter.is_matrix()) frozen.push_back(&parameter);
  }
  const std::int64_t alignment = kParameterAlignment * shards;
  std::vector<WeightUnit> units;
  const std::int64_t trained_begin = move_to_end(trained, selected, alignment, units);
  if (!units.empty()) {
    end_offset_ = units.back().begin + units.back().length;
    for (const auto& group : groups_) {
      const auto unit = std::ranges::lower_bound(units, group->index, {}, &WeightUnit::group);
      group->offset = unit == units.end() ? end_offset_ : unit->begin;
    }
  }
  apart_ = {trained_begin, move_to_end(frozen, selected, alignment, units), keep_operands};
  return units;
}

void Parameters::allocate(at::Device device, at::ScalarType dtype, int shards) {
  values_ = zeroed_buffer({values_length(shards)}, at::kFloat, device);
  operands_ =
      dtype == at::kFloat ? values_ : zeroed_buffer({operands_length(shards)}, dtype, device);
  const auto place = [&](Parameter& parameter, const at::Tensor& values,
                         const at::Tensor& operands) {
    parameter.product_dtype = dtype;
    parameter.value = view_of(values, parameter.offset, parameter.shape);
    parameter.operand = view_of(operands, parameter.offset, parameter.padded_shape());
  };
  for (Parameter& parameter : trained_) place(parameter, values_, operands_);
  if (frozen_.empty()) return;
  const at::Tensor matrices = zeroed_buffer({frozen_matrices_length()}, frozen_dtype_, device);
  const at::Tensor vectors = values_.new_zeros({frozen_vectors_end_});
  for (Parameter& parameter : frozen_) {
    const at::Tensor& buffer = parameter.is_matrix() ? matrices : vectors;
    place(parameter, buffer, buffer);
    if (auto& rows = parameter.token_rows) rows->indices = upload(rows->tokens, device);
  }
}

void Parameters::allocate_gradients() {
  gradients_ = zeroed_buffer(operands_.sizes(), at::kFloat, values_.device());
  for (Parameter& parameter : trained_) {
    parameter.gradient = view_of(gradients_, parameter.offset, parameter.padded_shape());
  }
}

void Parameters::refresh_operands() const {
  if (!operands_.is_same(values_)) operands_.narrow(0, 0, values_.numel()).copy_(values_);
}

void Parameters::forget_gradients() {
  for (Parameter& parameter : trained_) parameter.has_gradient = false;
}

std::int64_t Parameters::elements() const {
  std::int64_t total = 0;
  for (const Parameter& parameter : trained_) total += parameter.elements();
  return total;
}

std::int64_t Parameters::frozen_bytes() const {
  return static_cast<std::int64_t>((frozen_matrices_length() * c10::elementSize(frozen_dtype_)) +
                                   (frozen_vectors_end_ * sizeof(float)));
}

std::vector<const Parameter*> Parameters::model_weights() const {
  std::vector<const Parameter*> weights;
  for (const auto* group : {&frozen_, &trained_}) {
    for (const Parameter& parameter : *group) {
      if (!parameter.is_adapter()) weights.push_back(&parameter);
    }
  }
  return weights;
}

}  // namespace lockstep

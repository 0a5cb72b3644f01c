#include "lockstep/models/parameters.h"

#include <algorithm>

#include "lockstep/ops/transfer.h"
#include "lockstep/ops/zeroed.h"

namespace lockstep {
namespace {

at::Tensor view_of(const at::Tensor& flat, std::int64_t offset, at::IntArrayRef shape) {
  return flat.narrow(0, offset, c10::multiply_integers(shape)).view(shape);
}

std::int64_t room_for(const Parameter& parameter) {
  return round_up(c10::multiply_integers(parameter.padded_shape()), kParameterAlignment);
}

}  // namespace

std::vector<std::int64_t> Parameter::padded_shape() const {
  constexpr std::int64_t kTensorCoreRows = 64;
  std::vector<std::int64_t> padded = shape;
  if (role == ParameterRole::kVocabulary) padded[0] = round_up(padded[0], kTensorCoreRows);
  return padded;
}

at::Tensor Parameter::merged_rows(std::int64_t first, std::int64_t count) const {
  at::Tensor rows = value.narrow(0, first, count)
                        .to(at::kFloat, /*non_blocking=*/false, /*copy=*/token_rows.has_value());
  for (std::int64_t i = 0; token_rows && i < std::ssize(token_rows->tokens); ++i) {
    const std::int64_t row = token_rows->tokens[i] - first;
    if (row >= 0 && row < count) rows[row].copy_(token_rows->rows->value[i]);
  }
  if (!adaptation) return rows;
  const auto& [down, up, scale, transposed] = *adaptation;
  // In fp64, so that neither tf32 nor the order of a sum reaches the saved model.
  const at::Tensor left = (transposed ? down->value.t() : up->value).narrow(0, first, count);
  const at::Tensor right = transposed ? up->value.t() : down->value;
  return rows.to(at::kDouble)
      .add_(left.to(at::kDouble).mm(right.to(at::kDouble)), scale)
      .to(at::kFloat);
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
  const std::string module = parameter.name.substr(0, parameter.name.rfind('.'));
  parameter.frozen = freezing_ && !parameter.is_adapter() && !trained_modules_.contains(module);
  std::int64_t& frozen_end = parameter.is_matrix() ? frozen_matrices_end_ : frozen_vectors_end_;
  std::int64_t& end = parameter.frozen ? frozen_end : end_offset_;
  parameter.offset = end;
  end += room_for(parameter);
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
    parameter->offset = std::exchange(next, next + room_for(*parameter));
}

void Parameters::allocate(at::Device device, at::ScalarType dtype, int shards) {
  values_ = zeroed_buffer({buffer_length(shards)}, at::kFloat, device);
  operands_ = values_.to(dtype);
  const auto place = [&](Parameter& parameter, const at::Tensor& values,
                         const at::Tensor& operands) {
    parameter.product_dtype = dtype;
    parameter.value = view_of(values, parameter.offset, parameter.shape);
    parameter.operand = view_of(operands, parameter.offset, parameter.padded_shape());
  };
  for (Parameter& parameter : trained_) place(parameter, values_, operands_);
  if (frozen_.empty()) return;
  const at::Tensor matrices = zeroed_buffer({frozen_matrices_end_}, frozen_dtype_, device);
  const at::Tensor vectors = values_.new_zeros({frozen_vectors_end_});
  for (Parameter& parameter : frozen_) {
    const at::Tensor& buffer = parameter.is_matrix() ? matrices : vectors;
    place(parameter, buffer, buffer);
    if (auto& rows = parameter.token_rows) rows->indices = upload(rows->tokens, device);
  }
}

void Parameters::allocate_gradients() {
  gradients_ = zeroed_buffer(values_.sizes(), at::kFloat, values_.device());
  for (Parameter& parameter : trained_) {
    parameter.gradient = view_of(gradients_, parameter.offset, parameter.padded_shape());
  }
}

void Parameters::refresh_operands() const {
  if (!operands_.is_same(values_)) operands_.copy_(values_);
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
  return static_cast<std::int64_t>((frozen_matrices_end_ * c10::elementSize(frozen_dtype_)) +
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

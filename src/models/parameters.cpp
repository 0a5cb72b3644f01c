#include "lockstep/models/parameters.h"

#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>

namespace lockstep {
namespace {

at::Tensor view_of(const at::Tensor& flat, std::int64_t offset, at::IntArrayRef shape) {
  return flat.narrow(0, offset, c10::multiply_integers(shape)).view(shape);
}

}  // namespace

std::vector<std::int64_t> Parameter::padded_shape() const {
  constexpr std::int64_t kTensorCoreRows = 64;
  std::vector<std::int64_t> padded = shape;
  if (role == ParameterRole::kVocabulary) padded[0] = round_up(padded[0], kTensorCoreRows);
  return padded;
}

void Parameter::add_gradient(const at::Tensor& part) {
  if (claim_gradient()) {
    gradient.add_(part);
  } else {
    gradient.copy_(part);
  }
}

Parameter& Parameters::add(std::string name, std::vector<std::int64_t> shape, ParameterRole role,
                           double init_std) {
  Parameter& added =
      all_.emplace_back(Parameter{std::move(name), std::move(shape), role, init_std, end_offset_});
  end_offset_ += round_up(c10::multiply_integers(added.padded_shape()), kParameterAlignment);
  return added;
}

void Parameters::allocate(at::Device device, at::ScalarType dtype, int shards) {
  const std::int64_t length = round_up(end_offset_, kParameterAlignment * shards);
  values_ = at::zeros({length}, at::device(device).dtype(at::kFloat));
  operands_ = values_.to(dtype);
  for (Parameter& parameter : all_) {
    parameter.value = view_of(values_, parameter.offset, parameter.shape);
    parameter.operand = view_of(operands_, parameter.offset, parameter.padded_shape());
  }
}

void Parameters::allocate_gradients() {
  gradients_ = at::zeros_like(values_);
  for (Parameter& parameter : all_) {
    parameter.gradient = view_of(gradients_, parameter.offset, parameter.padded_shape());
  }
}

void Parameters::refresh_operands() const {
  if (!operands_.is_same(values_)) operands_.copy_(values_);
}

void Parameters::forget_gradients() {
  for (Parameter& parameter : all_) parameter.has_gradient = false;
}

std::int64_t Parameters::elements() const {
  std::int64_t total = 0;
  for (const Parameter& parameter : all_) total += parameter.elements();
  return total;
}

}  // namespace lockstep

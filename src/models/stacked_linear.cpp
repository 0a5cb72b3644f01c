#include "stacked_linear.h"

#include <ATen/ops/cat.h>

#include <algorithm>

#include "weight_gradient.h"

namespace lockstep {

void StackedLinear::place_together(Parameters& parameters) const {
  std::vector<Parameter*> weights;
  for (const Linear& part : parts_) weights.push_back(part.weight_);
  parameters.place_together(weights);
}

bool StackedLinear::adapted() const {
  return std::ranges::any_of(
      parts_, [](const Linear& part) { return part.weight_->adaptation.has_value(); });
}

std::int64_t StackedLinear::width() const {
  std::int64_t total = 0;
  for (const Linear& part : parts_) total += part.width();
  return total;
}

bool StackedLinear::end_to_end() const {
  const auto is_gap = [](const Linear& a, const Linear& b) {
    return a.transposed_ || a.weight_->offset + a.weight_->elements() != b.weight_->offset;
  };
  return std::ranges::adjacent_find(parts_, is_gap) == parts_.end();
}

at::Tensor StackedLinear::extended(const at::Tensor& first) const {
  return parts_.size() == 1 ? first : first.as_strided({width(), first.size(1)}, first.strides());
}

at::Tensor StackedLinear::stacked_weight() const {
  const at::Tensor weight = extended(operand_of(parts_[0].weight_));
  return parts_[0].transposed_ ? weight.t() : weight;
}

at::Tensor StackedLinear::stacked_bias() const {
  if (parts_[0].bias_ == nullptr) return {};
  // Each is padded in the flat buffer, so they are copied together.
  std::vector<at::Tensor> biases;
  for (const Linear& part : parts_) biases.push_back(operand_of(part.bias_));
  return (biases.size() == 1 ? biases[0] : at::cat(biases)).to(parts_[0].dtype());
}

at::Tensor StackedLinear::columns(const at::Tensor& y, std::size_t part) const {
  return y.narrow(1, StackedLinear(parts_.first(part)).width(), parts_[part].width());
}

template <class Work>
void StackedLinear::for_each_matmul(const at::Tensor& y, const Work& work) const {
  if (end_to_end()) return work(*this, y);
  for (std::size_t i = 0; i < parts_.size(); ++i) work(StackedLinear(parts_[i]), columns(y, i));
}

at::Tensor StackedLinear::forward(const at::Tensor& x, Pass& pass, bool add_bias) const {
  at::Tensor y = x.new_empty({x.size(0), width()});
  for_each_matmul(y, [&](const StackedLinear& stack, const at::Tensor& own) {
    pass.ops->matmul(own, x, stack.stacked_weight().t(),
                     add_bias ? stack.stacked_bias() : at::Tensor());
  });
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    if (parts_[i].weight_->adaptation) parts_[i].add_adapter(x, columns(y, i), pass);
  }
  return y;
}

void StackedLinear::recompute(const at::Tensor& x, Pass& pass) const {
  for (const Linear& part : parts_) {
    if (part.weight_->adaptation) part.add_adapter(x, {}, pass);
  }
}

at::Tensor StackedLinear::input_gradient(const at::Tensor& dy, Pass& pass, bool wanted,
                                         const at::Tensor& sum) const {
  at::Tensor dx = sum;
  for_each_matmul(dy, [&](const StackedLinear& stack, const at::Tensor& own) {
    if (!wanted) return;
    const at::Tensor weight = stack.stacked_weight();
    const at::Tensor so_far = dx;
    if (!dx.defined()) dx = dy.new_empty({dy.size(0), weight.size(1)});
    pass.ops->matmul(dx, own, weight, so_far);
  });
  for (std::size_t i = parts_.size(); i-- > 0;) {
    if (parts_[i].weight_->adaptation) parts_[i].add_adapter_backward(columns(dy, i), dx, pass);
  }
  return dx;
}

void StackedLinear::weight_gradient(const at::Tensor& x, const at::Tensor& dy,
                                    const Pass& pass) const {
  if (!trained()) return;
  for_each_matmul(dy, [&](const StackedLinear& stack, const at::Tensor& own) {
    GradientSlot slot = claim_slot(stack.parts_[0].weight_);
    for (const Linear& part : stack.parts_.subspan(1)) claim_slot(part.weight_);
    slot.sum = stack.extended(slot.sum);
    const bool transposed = stack.parts_[0].transposed_;
    write_weight_gradient(pass, slot, transposed ? x : own, transposed ? own : x);
  });
}

}  // namespace lockstep

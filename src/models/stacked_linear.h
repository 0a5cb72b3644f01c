#pragma once

#include <span>

#include "lockstep/models/linear.h"

namespace lockstep {

/// A view of linear layers that read one input, such as Q, K and V, as one layer whose output is
/// theirs concatenated. It runs them in one matmul if their weights lie end to end, which they do
/// after `place_together` unless a size is no multiple of kParameterAlignment.
///
/// It keeps only what adapters need. The caller keeps the input, or computes it again, and computes
/// the biases' gradients. All tensors are in the job's precision.
class StackedLinear {
 public:
  explicit StackedLinear(std::span<const Linear> parts) : parts_(parts) {}
  explicit StackedLinear(const Linear& only) : parts_(&only, 1) {}

  void place_together(Parameters& parameters) const;
  [[nodiscard]] bool trained() const { return !parts_[0].weight_->frozen; }
  [[nodiscard]] bool adapted() const;

  at::Tensor forward(const at::Tensor& x, Pass& pass, bool add_bias = true) const;
  /// Keeps what `forward` would, without the output.
  void recompute(const at::Tensor& x, Pass& pass) const;

  /// Runs the adapters' backward pass and, if `wanted`, returns the gradient with respect to x.
  /// Given `sum`, the gradient is added to it in place.
  at::Tensor input_gradient(const at::Tensor& dy, Pass& pass, bool wanted = true,
                            const at::Tensor& sum = {}) const;
  /// Does nothing for frozen weights.
  void weight_gradient(const at::Tensor& x, const at::Tensor& dy, const Pass& pass) const;

 private:
  [[nodiscard]] std::int64_t width() const;
  [[nodiscard]] bool end_to_end() const;
  /// Extends a view of the first part's weight, or of its gradient, over all parts.
  [[nodiscard]] at::Tensor extended(const at::Tensor& first) const;
  /// [out, in]
  [[nodiscard]] at::Tensor stacked_weight() const;
  [[nodiscard]] at::Tensor stacked_bias() const;
  /// One part's columns of the output, or of its gradient.
  [[nodiscard]] at::Tensor columns(const at::Tensor& y, std::size_t part) const;
  /// Calls `work(stack, its columns of y)` for each matmul that the parts need.
  template <class Work>
  void for_each_matmul(const at::Tensor& y, const Work& work) const;

  std::span<const Linear> parts_;
};

}  // namespace lockstep

#pragma once

#include <optional>

#include "lockstep/models/linear.h"

namespace lockstep {

/// The language-model head: predicts the next token.
class TokenHead {
 public:
  explicit TokenHead(Parameter& weight) : weight_(&weight) {}
  TokenHead(Parameter& weight, double soft_cap) : weight_(&weight), soft_cap_(soft_cap) {}

  /// The most memory that `loss` takes for logits.
  static std::int64_t logit_budget(at::Device device);

  /// [rows, vocabulary]
  [[nodiscard]] at::Tensor logits(const at::Tensor& hidden, const Pass& pass) const;

  /// fp32 [rows]: the log-probability of each of the batch's targets.
  [[nodiscard]] at::Tensor log_probabilities(const at::Tensor& hidden, const Pass& pass) const;

  struct Loss {
    at::Tensor sum, d_hidden;
  };
  /// The summed cross-entropy against the batch's targets. Given `gradient_scale`, it also runs
  /// backward, with each row's loss weighted by it: an fp32 scalar, or one weight per row. `sum` is
  /// never weighted.
  [[nodiscard]] Loss loss(const at::Tensor& hidden, const Pass& pass,
                          const at::Tensor& gradient_scale) const;

 private:
  /// Rows go through in chunks, so the logits of a large batch never exist at once. Calls
  /// `take(first row, losses)` for each chunk, and returns the gradient with respect to `hidden`.
  template <class Take>
  at::Tensor run_chunks(const at::Tensor& hidden, const Pass& pass,
                        const at::Tensor& gradient_scale, const Take& take) const;

  Parameter* weight_;
  double soft_cap_ = 0;
};

/// Scores each output row, which stands for a sequence. A decoder's has only the last linear layer.
class ClassifierHead {
 public:
  ClassifierHead(Parameters& parameters, const Architecture& model);

  /// fp32 [sequences, labels]
  at::Tensor forward(const at::Tensor& hidden, Pass& pass) const;
  at::Tensor backward(const at::Tensor& d_logits, Pass& pass) const;

 private:
  const WeightGroup* weights_;
  std::optional<Linear> dense_;
  std::optional<Norm> norm_;
  Linear output_;
  Nonlinearity nonlinearity_;
  Dropout input_dropout_, output_dropout_;
};

}  // namespace lockstep

#pragma once

#include "lockstep/models/linear.h"

namespace lockstep {

/// Predicts the next token.
class TokenHead {
 public:
  explicit TokenHead(Parameter& weight) : weight_(&weight) {}

  /// The most memory that `loss` takes for logits.
  static std::int64_t logit_budget(at::Device device);

  /// [rows, vocabulary]
  [[nodiscard]] at::Tensor logits(const at::Tensor& hidden, const Pass& pass) const;

  struct Loss {
    at::Tensor sum, d_hidden;
  };
  /// The cross-entropy against the batch's targets. Given `gradient_scale` it runs backward too.
  /// Rows go through in chunks, so the logits of a large batch never exist at once.
  [[nodiscard]] Loss loss(const at::Tensor& hidden, const Pass& pass,
                          const at::Tensor& gradient_scale) const;

 private:
  Parameter* weight_;
};

/// Scores a sequence from its first token.
class ClassifierHead {
 public:
  ClassifierHead(Parameters& parameters, const Architecture& model);

  /// fp32 [sequences, labels]
  at::Tensor forward(const at::Tensor& hidden, Pass& pass) const;
  at::Tensor backward(const at::Tensor& d_logits, Pass& pass) const;

 private:
  Linear dense_, output_;
  Nonlinearity nonlinearity_;
  Dropout input_dropout_, output_dropout_;
};

}  // namespace lockstep

#pragma once

#include <optional>
#include <string>

#include "lockstep/models/parameters.h"
#include "lockstep/models/pass.h"

// Activations are [rows, features]. As under PyTorch's autocast, the residual stream and the norms
// are fp32, and matmuls read and write the job's precision.

namespace lockstep {

struct Branch;
struct Hidden;

class Norm {
 public:
  /// LayerNorm or RMSNorm, as the model has them.
  Norm(Parameters& parameters, const Architecture& model, const std::string& name,
       std::int64_t size);
  Norm(Parameters& parameters, const NormSpec& spec);

  at::Tensor forward(const at::Tensor& x, Pass& pass) const;
  /// The gradient with respect to x, plus `addend`.
  at::Tensor backward(const at::Tensor& dy, Pass& pass, const at::Tensor& addend = {}) const;

  /// Adds what is pending to the residual stream, and normalizes the sum for a matmul.
  ResidualNormResult add_and_normalize(const Hidden& x, Pass& pass, bool y_fp32 = false) const;
  /// `d` gives the incoming gradients, and `pending` says what was added.
  ResidualGradient add_and_normalize_backward(ResidualNormBackward d,
                                              const std::optional<Branch>& pending,
                                              Pass& pass) const;
  /// Drops what a forward pass kept.
  static void skip_backward(Pass& pass);

  /// For an op that has the norm fused in. The bias may be null.
  [[nodiscard]] Parameter* weight() const { return weight_; }
  [[nodiscard]] Parameter* bias() const { return bias_; }
  [[nodiscard]] double epsilon() const { return epsilon_; }
  /// What the normalized values are multiplied by. It has the gradient of `weight`.
  [[nodiscard]] at::Tensor scale() const;

 private:
  [[nodiscard]] NormProblem problem(const at::Tensor& x) const;
  ResidualNormResult run(const ResidualNormProblem& problem, Pass& pass) const;
  ResidualGradient run_backward(ResidualNormBackward& d, Pass& pass) const;

  Parameter* weight_;
  Parameter* bias_;
  double epsilon_;
  bool rms_, zero_centred_;
};

class Embedding {
 public:
  /// Lookups of `padding` add no gradient; -1 for none.
  Embedding(Parameter& table, std::int64_t padding) : table_(&table), padding_(padding) {}

  [[nodiscard]] Parameter& table() const { return *table_; }
  [[nodiscard]] at::Tensor forward(const at::Tensor& ids) const;
  void backward(const at::Tensor& ids, const at::Tensor& dy) const;

 private:
  Parameter* table_;
  std::int64_t padding_;
};

struct Dropout {
  std::uint32_t site = 0;
  double rate = 0;

  [[nodiscard]] DropoutMask mask(const Rows& rows, const Pass& pass) const {
    return {rows.keys, site, pass.training ? rate : 0};
  }
  /// Serves the backward pass too.
  [[nodiscard]] at::Tensor apply(const at::Tensor& x, const Rows& rows, const Pass& pass,
                                 at::ScalarType dtype) const;
  /// residual + dropout(x), in fp32.
  [[nodiscard]] at::Tensor add_to(const at::Tensor& residual, const at::Tensor& x, const Rows& rows,
                                  const Pass& pass) const;
};

struct Nonlinearity {
  Activation kind = Activation::kGelu;

  at::Tensor forward(const at::Tensor& x, Pass& pass) const;
  at::Tensor backward(const at::Tensor& dy, Pass& pass) const;
};

}  // namespace lockstep

#pragma once

#include <string>

#include "lockstep/models/parameters.h"
#include "lockstep/models/pass.h"

// Activations are [rows, features]. As under PyTorch's autocast, the residual stream and the norms
// are fp32, and matrix products take and give the job's precision.

namespace lockstep {

struct LinearOptions {
  double init_std = 0.02;
  bool bias = true;
  /// Stored [in, out].
  bool transposed = false;
};

class Linear {
 public:
  Linear(Parameters& parameters, const std::string& name, std::int64_t in, std::int64_t out,
         const LinearOptions& options);

  [[nodiscard]] at::ScalarType dtype() const { return weight_->operand.scalar_type(); }
  at::Tensor forward(const at::Tensor& x, Pass& pass) const;
  /// The gradient by x. Given `sum`, it is added to that in place.
  at::Tensor backward(const at::Tensor& dy, Pass& pass, const at::Tensor& sum = {}) const;

 private:
  Parameter* weight_;
  Parameter* bias_;
  bool transposed_;
};

class LayerNorm {
 public:
  LayerNorm(Parameters& parameters, const std::string& name, std::int64_t size, double epsilon);

  at::Tensor forward(const at::Tensor& x, Pass& pass) const;
  at::Tensor backward(const at::Tensor& dy, Pass& pass) const;

 private:
  Parameter* weight_;
  Parameter* bias_;
  double epsilon_;
};

class Embedding {
 public:
  /// `frozen_row` gets no gradient; -1 for none.
  Embedding(Parameter& table, std::int64_t frozen_row) : table_(&table), frozen_row_(frozen_row) {}

  [[nodiscard]] Parameter& table() const { return *table_; }
  [[nodiscard]] at::Tensor forward(const at::Tensor& ids) const;
  void backward(const at::Tensor& ids, const at::Tensor& dy) const;

 private:
  Parameter* table_;
  std::int64_t frozen_row_;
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

#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/full.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>

#include <vector>

#include "lockstep/ops/ops.h"

// A trial runs one op forward and backward at the model's dimensions, and returns every output for
// the self-check to compare.

namespace lockstep::trials {

inline constexpr std::int64_t kRows = 37;

using Outputs = std::vector<at::Tensor>;

/// Gives both implementations the same inputs.
class Inputs {
 public:
  explicit Inputs(const OpsTarget& of) : target(of) {}

  at::Tensor random(at::IntArrayRef shape, at::ScalarType dtype) {
    return at::randn(shape, generator_).to(target.device, dtype);
  }
  at::Tensor random(at::IntArrayRef shape) { return random(shape, target.dtype); }
  [[nodiscard]] at::Tensor zeros(at::IntArrayRef shape, at::ScalarType dtype) const {
    return at::zeros(shape, at::device(target.device).dtype(dtype));
  }
  [[nodiscard]] at::Tensor scalar(double value) const {
    return at::full({}, value, at::device(target.device).dtype(at::kFloat));
  }
  [[nodiscard]] at::Tensor integers(std::int64_t count, at::ScalarType dtype) const {
    return at::arange(count).mul(7).to(target.device, dtype);
  }

  [[nodiscard]] DropoutMask mask(std::int64_t rows, double rate) const {
    return {integers(rows, at::kInt).sub(100), 3, rate};
  }
  [[nodiscard]] std::int64_t key_heads() const {
    return target.grouped_keys ? target.key_heads : target.heads;
  }

  OpsTarget target;

 private:
  at::Generator generator_ = at::detail::createCPUGenerator(1);
};

using Trial = Outputs(const Ops& ops, Inputs& in);

Trial matmul, activation, norm, rotary, dropout, attention, cross_entropy, adamw, adamw_8bit;
Trial residual_norm, mlp_activation, qkv, squared_norm, multi_adamw, adafactor, dequantize_nf4;

/// Runs an update, a skipped step and another update. Returns the change in the values, as an error
/// would be too small to see in the values themselves.
template <class Update>
Outputs run_updates(Inputs& in, std::int64_t size, const Update& update) {
  const at::Tensor start = in.random({size}, at::kFloat);
  const at::Tensor values = start.clone();
  for (const auto& [count, skip] : {std::pair{1, 0}, {1, 1}, {2, 0}}) {
    update(values, in.random({size}, at::kFloat),
           AdamStep{{0.1, 0.9, 0.999, 1e-2, 0.1}, in.scalar(count), in.scalar(4), in.scalar(skip)});
  }
  return {values.sub(start)};
}

}  // namespace lockstep::trials

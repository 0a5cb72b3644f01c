#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/full.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>

#include <vector>

#include "lockstep/base/rounding.h"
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
  [[nodiscard]] at::Tensor integers(std::int64_t count) const {
    return at::arange(count).mul(7).to(target.device, at::kInt);
  }
  /// Nine padded rows, and their classes from the first to the last.
  at::Tensor logits() { return random({9, divide_up(target.vocabulary, 64) * 64}).mul(4); }
  [[nodiscard]] at::Tensor targets() const {
    return at::arange(9).mul(target.vocabulary - 1).floor_divide(8).to(target.device);
  }

  [[nodiscard]] DropoutMask mask(std::int64_t rows, double rate) const {
    return {integers(rows).sub(100), 3, rate};
  }
  [[nodiscard]] std::int64_t key_heads() const {
    return target.grouped_keys ? target.key_heads : target.heads;
  }

  [[nodiscard]] bool has_norm_bias() const { return !target.rms_norm && !target.unbiased_norm; }
  /// The target's kind of norm, on random fp32 rows.
  NormProblem norm() {
    const auto rows = [&] { return random({kRows, target.hidden}, at::kFloat); };
    return {rows().add(1), rows()[0], has_norm_bias() ? rows()[0] : at::Tensor(), 1e-2,
            !target.rms_norm};
  }
  RotaryAngles angles() {
    const at::Tensor each = random({kRows, (target.head_size - target.unrotated) / 2}, at::kFloat);
    return {each.cos(), each.sin()};
  }
  /// Views of a QKV projection's output [rows, all heads, head size].
  [[nodiscard]] Qkv split(const at::Tensor& projected) const {
    const std::vector<at::Tensor> parts =
        target.interleaved_heads
            ? projected.unflatten(1, {-1, 3}).unbind(2)
            : projected.split_with_sizes({target.heads, key_heads(), key_heads()}, 1);
    return {parts[0], parts[1], parts[2]};
  }

  OpsTarget target;

 private:
  at::Generator generator_ = at::detail::createCPUGenerator(1);
};

using Trial = Outputs(const Ops& ops, Inputs& in);

Trial matmul, activation, norm, rotary, dropout, attention, cross_entropy, adamw, adamw_8bit;
Trial residual_norm, mlp_activation, qkv, squared_norm, multi_adamw, adafactor, dequantize_nf4,
    capped_cross_entropy;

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

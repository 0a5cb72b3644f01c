#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "lockstep/ops/arithmetic.h"

namespace lockstep {

/// Every parameter starts at a multiple of this in the flat buffers, and so does every shard.
inline constexpr std::int64_t kParameterAlignment = arithmetic::kQuantizationBlock;

inline std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

enum class ParameterRole {
  kMatrix,
  /// One row per token: it grows with the tokenizer, and is padded for tensor cores.
  kVocabulary,
  kBias,
  kNormScale,
};

/// One Hugging Face tensor. Its tensors are views into the flat buffers.
struct Parameter {
  std::string name;
  std::vector<std::int64_t> shape;
  ParameterRole role = ParameterRole::kMatrix;
  double init_std = 0;
  std::int64_t offset = 0;

  /// The fp32 master weights.
  at::Tensor value;
  /// For matrix products: in the job's precision, padding rows included.
  at::Tensor operand;
  /// fp32, padding rows included.
  at::Tensor gradient;
  /// Whether `gradient` is this step's. A step's first write replaces it, which saves clearing it.
  bool has_gradient = false;

  [[nodiscard]] std::int64_t elements() const { return c10::multiply_integers(shape); }
  [[nodiscard]] std::vector<std::int64_t> padded_shape() const;
  [[nodiscard]] bool decays() const {
    return role == ParameterRole::kMatrix || role == ParameterRole::kVocabulary;
  }

  /// For a caller that is about to write the gradient: whether it must add to what is there.
  bool claim_gradient() { return std::exchange(has_gradient, true); }
  void add_gradient(const at::Tensor& part);
};

/// A model's parameters, in the order of the forward pass.
class Parameters {
 public:
  /// The reference stays valid.
  Parameter& add(std::string name, std::vector<std::int64_t> shape, ParameterRole role,
                 double init_std = 0);

  /// Makes the buffers, zeroed. Their length divides into `shards` aligned parts.
  void allocate(at::Device device, at::ScalarType dtype, int shards);
  void allocate_gradients();
  /// Call after the values change.
  void refresh_operands() const;
  void forget_gradients();

  [[nodiscard]] const at::Tensor& values() const { return values_; }
  [[nodiscard]] const at::Tensor& gradients() const { return gradients_; }
  /// Where the next parameter would start.
  [[nodiscard]] std::int64_t end_offset() const { return end_offset_; }
  /// Without padding.
  [[nodiscard]] std::int64_t elements() const;

  [[nodiscard]] auto begin() const { return all_.begin(); }
  [[nodiscard]] auto end() const { return all_.end(); }

 private:
  std::deque<Parameter> all_;
  std::int64_t end_offset_ = 0;
  at::Tensor values_, operands_, gradients_;
};

}  // namespace lockstep

#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lockstep/models/detail/weight_shard.h"
#include "lockstep/models/detail/weight_store.h"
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
  /// LoRA's A, [rank, in], and B, [out, rank].
  kAdapterDown,
  kAdapterUp,
  /// A few trained rows of a frozen vocabulary matrix: PEFT's trainable tokens.
  kTokenRows,
};

struct Parameter;

/// A LoRA adapter: the effective weight is the frozen matrix plus scale * up @ down.
struct Adaptation {
  Parameter* down = nullptr;
  Parameter* up = nullptr;
  double scale = 0;
  /// Whether the matrix is stored [in, out].
  bool transposed = false;
};

/// Trained rows that take the place of some of a frozen matrix's.
struct TokenRows {
  Parameter* rows = nullptr;
  std::vector<std::int64_t> tokens;
  /// `tokens`, on the device.
  at::Tensor indices;
};

/// One Hugging Face tensor. `value`, `operand` and `gradient` are views into the flat buffers;
/// layers reach them through the WeightStore.
struct Parameter {
  std::string name;
  std::vector<std::int64_t> shape;
  ParameterRole role = ParameterRole::kMatrix;
  double init_std = 0;
  bool frozen = false;
  std::int64_t offset = 0;
  std::optional<Adaptation> adaptation;

  /// The dtype of matmuls: the job's precision.
  at::ScalarType product_dtype = at::kFloat;
  /// The fp32 master weights. A frozen matrix may have a 16-bit dtype.
  at::Tensor value;
  /// For matmuls, padding rows included: in the job's precision, unless frozen.
  at::Tensor operand;
  /// fp32, padding rows included. Undefined if frozen.
  at::Tensor gradient;
  /// Whether `gradient` is this step's. A step's first write replaces it, which saves clearing it.
  bool has_gradient = false;
  std::shared_ptr<const WeightGroup> group = std::make_shared<WeightGroup>();
  std::optional<TokenRows> token_rows;
  /// If there are any, they take the place of `value`, which is undefined.
  std::vector<WeightShard> shards;
  /// Set for a matrix in 4 bits, whose shards hold the codes.
  std::shared_ptr<Nf4Matrix> nf4;

  [[nodiscard]] std::int64_t elements() const { return c10::multiply_integers(shape); }
  [[nodiscard]] std::vector<std::int64_t> padded_shape() const;
  /// Its length in a flat buffer.
  [[nodiscard]] std::int64_t room() const;
  /// Its shards, or the whole value as one.
  [[nodiscard]] std::vector<WeightShard> parts() const;
  [[nodiscard]] bool is_matrix() const { return shape.size() == 2; }
  [[nodiscard]] bool is_adapter() const {
    return role == ParameterRole::kAdapterDown || role == ParameterRole::kAdapterUp ||
           role == ParameterRole::kTokenRows;
  }
  [[nodiscard]] bool decays() const { return is_matrix(); }
  /// fp32 rows of what a saved model holds: the value, with its adapter or trained rows merged in.
  [[nodiscard]] at::Tensor merged_rows(std::int64_t first, std::int64_t count) const;
  /// The same for a flat range, which has to lie in one part that this rank holds.
  [[nodiscard]] at::Tensor merged_elements(std::int64_t first, std::int64_t count) const;

  /// For a caller that is about to write the gradient: whether it must add to what is there.
  bool claim_gradient() { return std::exchange(has_gradient, true); }
  /// Does nothing if frozen.
  void add_gradient(const at::Tensor& part);
};

/// A model's parameters, in the order of the forward pass. Its buffers, offsets and iterators are
/// those of the trained ones; frozen ones have buffers of their own.
class Parameters {
 public:
  /// With a dtype, all parameters but LoRA's are frozen, and frozen matrices have that dtype.
  explicit Parameters(std::optional<at::ScalarType> frozen_dtype = {})
      : Parameters(frozen_dtype, {}) {}

  /// The parameters of `trained_modules` are not frozen either.
  Parameters(std::optional<at::ScalarType> frozen_dtype, std::set<std::string> trained_modules)
      : frozen_dtype_(frozen_dtype.value_or(at::kFloat)),
        freezing_(frozen_dtype.has_value()),
        trained_modules_(std::move(trained_modules)) {}

  /// Those added from now on are trained.
  void stop_freezing() { freezing_ = false; }
  /// Parameters added from now on form a new group. The reference stays valid.
  const WeightGroup& begin_group();
  [[nodiscard]] int last_group() const { return groups_.back()->index; }
  /// Layers use that store from now on, so it has to outlive their passes.
  void set_store(WeightStore& store);

  /// The reference stays valid.
  Parameter& add(std::string name, std::vector<std::int64_t> shape, ParameterRole role,
                 double init_std = 0);

  /// Moves these matrices next to each other in their buffer, in this order, so that one matmul
  /// can use them all. Parameters added since the first of them may move; iteration keeps its
  /// order.
  void place_together(const std::vector<Parameter*>& matrices);

  /// Moves the matrices that `selected` picks to the end of their buffers, group by group, where
  /// `allocate` leaves them to a WeightStore. With `keep_operands`, they lose only their fp32
  /// values.
  std::vector<WeightUnit> set_apart(const std::function<bool(const Parameter&)>& selected,
                                    int shards, bool keep_operands);

  /// Makes the buffers, zeroed. Their length divides into `shards` aligned parts.
  void allocate(at::Device device, at::ScalarType dtype, int shards);
  void allocate_gradients();
  /// Casts the values into the half-precision operands. Call it after the values change.
  void refresh_operands() const;
  void forget_gradients();

  [[nodiscard]] const at::Tensor& values() const { return values_; }
  [[nodiscard]] const at::Tensor& gradients() const { return gradients_; }
  /// The values in half precision; undefined in fp32, where the operands are the values.
  [[nodiscard]] at::Tensor operand_copy() const {
    return operands_.is_same(values_) ? at::Tensor() : operands_;
  }
  /// Where the next parameter would start.
  [[nodiscard]] std::int64_t end_offset() const { return end_offset_; }
  /// Of the buffers that `allocate` makes.
  [[nodiscard]] std::int64_t buffer_length(int shards) const {
    return round_up(end_offset_, kParameterAlignment * shards);
  }
  /// Of `values`, which ends where the parameters that were set apart begin.
  [[nodiscard]] std::int64_t values_length(int shards) const {
    return apart_ ? apart_->trained : buffer_length(shards);
  }
  /// Of `gradients` and of the operands.
  [[nodiscard]] std::int64_t operands_length(int shards) const {
    return apart_ && !apart_->keeps_operands ? apart_->trained : buffer_length(shards);
  }
  /// Without padding.
  [[nodiscard]] std::int64_t elements() const;

  [[nodiscard]] auto begin() const { return trained_.begin(); }
  [[nodiscard]] auto end() const { return trained_.end(); }

  [[nodiscard]] const std::deque<Parameter>& frozen() const { return frozen_; }
  [[nodiscard]] at::ScalarType frozen_dtype() const { return frozen_dtype_; }
  /// Without those that were set apart.
  [[nodiscard]] std::int64_t frozen_bytes() const;
  /// The tensors of the Hugging Face model: all but the adapters.
  [[nodiscard]] std::vector<const Parameter*> model_weights() const;

 private:
  /// Where the parameters that were set apart begin, in each buffer.
  struct Apart {
    std::int64_t trained, frozen;
    bool keeps_operands;
  };

  [[nodiscard]] std::int64_t frozen_matrices_length() const {
    return apart_ ? apart_->frozen : frozen_matrices_end_;
  }

  std::optional<Apart> apart_;
  std::deque<Parameter> trained_, frozen_;
  at::ScalarType frozen_dtype_;
  bool freezing_;
  std::set<std::string> trained_modules_;
  std::int64_t end_offset_ = 0, frozen_matrices_end_ = 0, frozen_vectors_end_ = 0;
  at::Tensor values_, operands_, gradients_;
  std::vector<std::shared_ptr<WeightGroup>> groups_ = {std::make_shared<WeightGroup>()};
};

}  // namespace lockstep

#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "lockstep/ops/detail/gradient_slot.h"

// Layers get their weights from a WeightStore and hand it their gradients, so they cannot tell
// whether it keeps them whole, sharded across ranks or quantized.

namespace lockstep {

struct Parameter;
struct Pass;
class WeightStore;

/// The default store: every weight stays in the flat buffers that `Parameters` allocates.
WeightStore& resident_weights();

/// Parameters that are acquired together. In the order of the forward pass, a model's groups are
/// the embeddings, each block, the final norm and the head.
struct WeightGroup {
  int index = 0;
  /// Where its trained parameters start in the flat buffers.
  std::int64_t offset = 0;
  WeightStore* store = &resident_weights();
};

class WeightStore {
 public:
  virtual ~WeightStore() = default;

  /// A forward pass starts.
  virtual void begin_pass(const Pass& /*pass*/) {}
  /// A hint that this group will be acquired next.
  virtual void prefetch(const WeightGroup& group) = 0;
  /// The group's weights may be read until `release`. One group is acquired at a time, and layers
  /// keep no view of it afterwards.
  virtual void acquire(const WeightGroup& group) = 0;
  virtual void release(const WeightGroup& group) noexcept = 0;

  /// As `Parameter::value`: for norms, biases and embedding lookups.
  [[nodiscard]] virtual at::Tensor value(const Parameter& parameter) const = 0;
  /// As `Parameter::operand`: for matmuls. A group's matrices have to be views of one buffer, as
  /// far apart as their offsets say, since Q, K and V are multiplied as one matrix.
  [[nodiscard]] virtual at::Tensor operand(const Parameter& parameter) const = 0;

  /// Where to write a trained parameter's gradient, laid out as the operands are. Its group need
  /// not be acquired: a block's last bias gets its gradient from the norm that follows the block.
  virtual GradientSlot claim_gradient(Parameter& parameter) = 0;
  /// The pass has written its last gradient of this group and of every later one.
  virtual void finish_gradients(const WeightGroup& group, const Pass& pass) = 0;
};

/// What `resident_weights` returns. A store that holds only some weights otherwise builds on it.
class ResidentWeights : public WeightStore {
 public:
  void prefetch(const WeightGroup& /*group*/) override {}
  void acquire(const WeightGroup& /*group*/) override {}
  void release(const WeightGroup& /*group*/) noexcept override {}
  [[nodiscard]] at::Tensor value(const Parameter& parameter) const override;
  [[nodiscard]] at::Tensor operand(const Parameter& parameter) const override;
  GradientSlot claim_gradient(Parameter& parameter) override;
  void finish_gradients(const WeightGroup& group, const Pass& pass) override;
};

/// Keeps a group acquired for a scope.
class AcquiredWeights {
 public:
  explicit AcquiredWeights(const WeightGroup& group) : group_(&group) {
    group.store->acquire(group);
  }
  AcquiredWeights(const AcquiredWeights&) = delete;
  AcquiredWeights& operator=(const AcquiredWeights&) = delete;
  ~AcquiredWeights() { group_->store->release(*group_); }

 private:
  const WeightGroup* group_;
};

// These ask the parameter's store. A null parameter, such as a missing bias, gives an empty result.
at::Tensor value_of(const Parameter* parameter);
at::Tensor operand_of(const Parameter* parameter);
/// The slot is empty for a frozen parameter too.
GradientSlot claim_slot(Parameter* parameter);

}  // namespace lockstep

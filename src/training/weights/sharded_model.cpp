#include <algorithm>

#include "lockstep/models/pass.h"
#include "lockstep/ops/zeroed.h"
#include "lockstep/training/detail/stages.h"
#include "stores.h"

namespace lockstep {
namespace {

/// ZeRO-3. While a stage computes, the next one's weights are all-gathered and the last one's
/// gradients are reduce-scattered. The hosts agree on each pass before it starts.
class ShardedModel final : public ShardedStore {
 public:
  ShardedModel(const WeightLayout& layout, OwnSlices slices, Rank& rank)
      : weight_layout_(&layout),
        rank_(&rank),
        inference_(stages_of(layout, /*training=*/false)),
        training_(stages_of(layout, /*training=*/true)),
        values_(std::move(slices)),
        gradients_(values_.size()),
        has_sum_(values_.size()) {
    const StageBuffers sizes = stage_buffers(layout);
    for (const int i : {0, 1})
      weight_buffers_[i] = zeroed_buffer({sizes.weight_bytes[i]}, at::kByte, rank.device());
  }

  void begin_pass(const Pass& pass) override {
    finish_pass();
    start_pass(pass.training ? kTraining : kInference);
  }

  void acquire(const WeightGroup& group) override {
    advance_to([&](const Stage& stage) { return unit_of(stage).group == group.index; });
  }

  [[nodiscard]] at::Tensor value(const Parameter& parameter) const override {
    if (parameter.shards.empty()) return parameter.value;
    if (parameter.nf4) return gathered(parameter, 2).narrow(0, 0, parameter.room() / 2);
    return gathered(parameter).narrow(0, 0, parameter.elements()).view(parameter.shape);
  }

  [[nodiscard]] at::Tensor operand(const Parameter& parameter) const override {
    return parameter.shards.empty() ? parameter.operand : padded(parameter, gathered(parameter));
  }

  GradientSlot claim_gradient(Parameter& parameter) override {
    if (parameter.shards.empty()) return ResidentWeights::claim_gradient(parameter);
    advance_to([&](const Stage& stage) {
      return unit_of(stage).group == parameter.group->index &&
             stage.gradient_buffer != Stage::kNone;
    });
    const Stage& stage = stage_of(parameter);
    const at::Tensor rest = gradients_of(stage).slice(0, parameter.offset - unit_of(stage).begin);
    return {padded(parameter, rest), parameter.claim_gradient()};
  }

  // The flat buffers are reduced after `settle`: before it, the ranks are at different places.
  void finish_gradients(const WeightGroup& group, const Pass& /*pass*/) override {
    if (group.index == 0) finish_pass();
  }

  void allocate_gradients() override {
    const StageBuffers sizes = stage_buffers(*weight_layout_);
    for (const int i : {0, 1})
      gradient_buffers_[i] = zeroed_buffer({sizes.gradient_floats[i]}, at::kFloat, rank_->device());
    for (std::size_t i = 0; i < values_.size(); ++i) {
      if (weight_layout_->units[i].parameters[0]->frozen) continue;
      gradients_[i] = zeroed_buffer(values_[i].sizes(), at::kFloat, rank_->device());
      for_own_shards(*weight_layout_, weight_layout_->units[i],
                     [&](Parameter&, WeightShard& shard, Extent place) {
                       shard.gradient = gradients_[i].narrow(0, place.begin, place.count);
                     });
    }
  }

  void forget_gradients() override { has_sum_.assign(has_sum_.size(), false); }

  void settle() override {
    do {
      finish_pass();
    } while (start_pass(kIdle));
    collect();
  }

 private:
  /// The stages of training include those of inference.
  enum Kind : std::uint32_t { kIdle = 0, kInference = 1, kTraining = 3 };

  [[nodiscard]] const WeightUnit& unit_of(const Stage& stage) const {
    return weight_layout_->units[stage.unit];
  }
  [[nodiscard]] const Stage& stage_of(const Parameter& parameter) const {
    TORCH_CHECK(entered_ > 0 && unit_of(stages_[entered_ - 1]).group == parameter.group->index,
                "with shard_model, ", parameter.name, " is used out of turn");
    return stages_[entered_ - 1];
  }
  [[nodiscard]] at::Tensor weights_of(const Stage& stage) const {
    return weight_buffers_.at(stage.weight_buffer).narrow(0, 0, stage.bytes).view(stage.dtype);
  }
  [[nodiscard]] at::Tensor gradients_of(const Stage& stage) const {
    return gradient_buffers_.at(stage.gradient_buffer).narrow(0, 0, unit_of(stage).length);
  }
  /// The stage's weights from the parameter's start on.
  [[nodiscard]] at::Tensor gathered(const Parameter& parameter, std::int64_t per_entry = 1) const {
    const Stage& stage = stage_of(parameter);
    return weights_of(stage).slice(0, (parameter.offset - unit_of(stage).begin) / per_entry);
  }
  [[nodiscard]] at::Tensor own_slice(const at::Tensor& whole) const {
    return whole.view({weight_layout_->target.ranks, -1})[weight_layout_->target.rank];
  }
  static at::Tensor padded(const Parameter& parameter, const at::Tensor& from_start) {
    const std::vector<std::int64_t> shape = parameter.padded_shape();
    return from_start.narrow(0, 0, c10::multiply_integers(shape)).view(shape);
  }

  /// Returns whether any rank has a pass to run.
  bool start_pass(Kind own) {
    std::uint32_t kind = kIdle;
    wait([&] { kind = rank_->world().any(own); });
    if (kind == kIdle) return false;
    stages_ = kind == kTraining ? training_ : inference_;
    start_gather();
    return true;
  }

  void finish_pass() {
    if (stages_.empty()) return;
    while (entered_ < stages_.size()) advance();
    advance();
    stages_ = {};
    entered_ = 0;
  }

  /// Stays at the current stage if that matches, or if no later one does.
  template <class Matches>
  void advance_to(const Matches& matches) {
    const auto rest = stages_.subspan(std::max<std::size_t>(entered_, 1) - 1);
    const auto found = std::ranges::find_if(rest, matches);
    if (found == rest.end()) return;
    while (entered_ <= static_cast<std::size_t>(&*found - stages_.data())) advance();
  }

  /// Leaves the current stage, and enters the next if there is one.
  void advance() {
    collect();
    const Stage* left = entered_ > 0 ? &stages_[entered_ - 1] : nullptr;
    ++entered_;
    const bool reduces = left != nullptr && left->gradient_buffer != Stage::kNone;
    if (reduces && weight_layout_->target.on_cpu) {
      start_reduction(*left);
      collect();  // The next stage writes to the same buffer.
    }
    start_gather();
    if (reduces && !weight_layout_->target.on_cpu) start_reduction(*left);
    rank_->world().beat();
  }

  void start_gather() {
    if (entered_ >= stages_.size() || !stages_[entered_].gathers) return;
    const Stage& stage = stages_[entered_];
    const at::Tensor whole = weights_of(stage);
    own_slice(whole).copy_(values_[stage.unit]);
    rank_->collectives().all_gather(as_floats(whole));
  }

  void start_reduction(const Stage& stage) {
    const WeightUnit& unit = unit_of(stage);
    const at::Tensor whole = gradients_of(stage);
    // What the stage has not written still holds another unit's gradients.
    std::int64_t written = 0;
    const auto clear_to = [&](std::int64_t end) {
      if (end > written) whole.slice(0, written, end).zero_();
    };
    for (Parameter* parameter : unit.parameters) {
      if (!std::exchange(parameter->has_gradient, false)) continue;
      clear_to(parameter->offset - unit.begin);
      written = parameter->offset - unit.begin + c10::multiply_integers(parameter->padded_shape());
    }
    clear_to(unit.length);
    rank_->collectives().reduce_scatter(whole);
    reducing_ = &stage;
  }

  /// Waits for what is in flight, and adds a finished reduction to this rank's gradients.
  void collect() {
    wait([this] { rank_->collectives().join(); });
    const Stage* stage = std::exchange(reducing_, nullptr);
    if (stage == nullptr) return;
    const at::Tensor sum = own_slice(gradients_of(*stage));
    if (has_sum_[stage->unit]) {
      gradients_[stage->unit].add_(sum);
    } else {
      gradients_[stage->unit].copy_(sum);
    }
    has_sum_[stage->unit] = true;
  }

  const WeightLayout* weight_layout_;
  Rank* rank_;
  std::vector<Stage> inference_, training_;
  /// By unit.
  OwnSlices values_, gradients_;
  std::vector<bool> has_sum_;
  std::array<at::Tensor, 2> weight_buffers_, gradient_buffers_;
  /// Of the pass under way, and how many of them it has entered.
  std::span<const Stage> stages_;
  std::size_t entered_ = 0;
  const Stage* reducing_ = nullptr;
};

}  // namespace

std::shared_ptr<ShardedStore> make_sharded_model(const WeightLayout& layout, OwnSlices slices,
                                                 Rank& rank) {
  return std::make_shared<ShardedModel>(layout, std::move(slices), rank);
}

}  // namespace lockstep

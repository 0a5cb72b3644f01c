#include "lockstep/base/hash.h"
#include "lockstep/ops/zeroed.h"
#include "optimizers.h"

namespace lockstep {
namespace {

constexpr std::int64_t kBlock = arithmetic::kQuantizationBlock;

/// AdamW on this rank's shard, with fp32 or 8-bit moments.
class AdamW final : public Optimizer {
 public:
  AdamW(const OptimizerSettings& settings, const Parameters& parameters, Sharding sharding,
        const Ops& ops)
      : settings_(settings),
        parameters_(&parameters),
        sharding_(std::move(sharding)),
        ops_(ops),
        count_(parameters.values().new_zeros({})) {
    const at::Tensor& values = parameters.values();
    const std::int64_t length = sharding_.state_length();
    moments_ = zeroed_buffer({2, length}, quantized() ? at::kByte : at::kFloat, values.device());
    if (quantized()) scales_ = values.new_zeros({2, length / kBlock});
    for (const Parameter& parameter : parameters) {
      for (const Piece& piece : sharding_.pieces({parameter.offset, parameter.elements()})) {
        if (sharding_.owns(piece)) add(parameter, piece);
      }
    }
  }

  void step(const Update& update) override {
    count_.add_(1).sub_(update.skip);
    for (const bool decays : {true, false}) {
      const AdamStep step{{update.learning_rate, settings_.adam_beta1, settings_.adam_beta2,
                           settings_.adam_epsilon, decays ? settings_.weight_decay : 0},
                          count_,
                          update.divisor,
                          update.skip};
      const Group& group = decays ? decaying_ : not_decaying_;
      if (!quantized()) ops_.adamw(group.plain, step);
      for (const QuantizedPiece& piece : group.quantized) {
        // Keyed by the element's place in its tensor, so rounding does not depend on the shards.
        const auto key = static_cast<std::uint32_t>(mix(piece.name_hash, update.step));
        ops_.adamw_8bit(piece.tensors, step, arithmetic::advance_key(key, piece.first_element));
      }
    }
  }

  [[nodiscard]] std::vector<StateTensor> state() const override {
    std::vector<StateTensor> result = {replicated("step", count_)};
    for (const Parameter& parameter : *parameters_) {
      for (const int moment : {0, 1}) {
        const std::string name = parameter.name + (moment == 0 ? ".exp_avg" : ".exp_avg_sq");
        const Dtype dtype = quantized() ? Dtype::kU8 : Dtype::kF32;
        result.push_back({{name, dtype, parameter.shape}, parts(parameter, moments_[moment], 1)});
        if (!quantized()) continue;
        const std::int64_t blocks = round_up(parameter.elements(), kBlock) / kBlock;
        result.push_back(
            {{name + "_scale", Dtype::kF32, {blocks}}, parts(parameter, scales_[moment], kBlock)});
      }
    }
    return result;
  }

 private:
  struct QuantizedPiece {
    QuantizedAdamTensors tensors;
    std::uint64_t name_hash;
    std::int64_t first_element;
  };

  struct Group {
    AdamTensors plain;
    std::vector<QuantizedPiece> quantized;
  };

  [[nodiscard]] bool quantized() const { return settings_.optim == OptimizerKind::kAdamW8bit; }

  void add(const Parameter& parameter, const Piece& piece) {
    // A tensor's last block runs into its padding, whose weights and gradients are zero.
    const std::int64_t count = round_up(piece.extent.count, quantized() ? kBlock : 1);
    const at::Tensor values = parameters_->values().narrow(0, piece.extent.begin, count);
    const at::Tensor gradients = parameters_->gradients().narrow(0, piece.extent.begin, count);
    const at::Tensor moments = moments_.narrow(1, piece.state_offset, count);
    Group& group = parameter.decays() ? decaying_ : not_decaying_;
    if (quantized()) {
      const at::Tensor scales = scales_.narrow(1, piece.state_offset / kBlock, count / kBlock);
      group.quantized.push_back({{values, gradients, moments[0], moments[1], scales[0], scales[1]},
                                 hash64(parameter.name),
                                 piece.extent.begin - parameter.offset});
      return;
    }
    group.plain.values.push_back(values);
    group.plain.gradients.push_back(gradients);
    group.plain.first.push_back(moments[0]);
    group.plain.second.push_back(moments[1]);
  }

  /// A parameter's parts of a state buffer that has one entry per `unit` elements.
  [[nodiscard]] std::vector<StateTensor::Part> parts(const Parameter& parameter,
                                                     const at::Tensor& buffer,
                                                     std::int64_t unit) const {
    std::vector<StateTensor::Part> result;
    for (const Piece& piece : sharding_.pieces({parameter.offset, parameter.elements()})) {
      const std::int64_t entries = round_up(piece.extent.count, unit) / unit;
      result.push_back({piece.rank, entries,
                        sharding_.owns(piece) ? buffer.narrow(0, piece.state_offset / unit, entries)
                                              : at::Tensor()});
    }
    return result;
  }

  OptimizerSettings settings_;
  const Parameters* parameters_;
  Sharding sharding_;
  Ops ops_;
  at::Tensor count_;
  at::Tensor moments_;  // [2, state length]
  at::Tensor scales_;   // [2, blocks], for 8-bit moments
  Group decaying_, not_decaying_;
};

}  // namespace

std::unique_ptr<Optimizer> make_adamw(const OptimizerSettings& settings,
                                      const Parameters& parameters, const Sharding& sharding,
                                      const Ops& ops) {
  return std::make_unique<AdamW>(settings, parameters, sharding, ops);
}

}  // namespace lockstep

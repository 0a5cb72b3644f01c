#include "lockstep/base/hash.h"
#include "lockstep/base/rounding.h"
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
        count_(parameters.values().new_zeros({})) {
    const at::Tensor& values = parameters.values();
    const std::int64_t length = sharding_.state_length();
    moments_ = zeroed_buffer({2, length}, quantized() ? at::kByte : at::kFloat, values.device());
    if (quantized()) scales_ = values.new_zeros({2, length / kBlock});
    std::vector<AdamPiece> pieces;
    for (const Parameter& parameter : parameters) {
      for (const Piece& piece : sharding_.pieces({parameter.offset, parameter.elements()})) {
        if (!sharding_.owns(piece)) continue;
        pieces.push_back(views_of(parameter, piece));
        if (quantized())
          origins_.push_back({hash64(parameter.name), piece.extent.begin - parameter.offset});
      }
    }
    update_ = ops.fused_in_use().multi_adamw(ops, pieces);
  }

  void step(const Update& update) override {
    count_.add_(1).sub_(update.skip);
    std::vector<std::uint32_t> rounding_keys;
    rounding_keys.reserve(origins_.size());
    for (const auto& [name_hash, first_element] : origins_) {
      // Keyed by the element's index in its tensor, so rounding does not depend on the sharding.
      const auto key = static_cast<std::uint32_t>(mix(name_hash, update.step));
      rounding_keys.push_back(arithmetic::advance_key(key, first_element));
    }
    update_({{update.learning_rate, settings_.adam_beta1, settings_.adam_beta2,
              settings_.adam_epsilon, settings_.weight_decay},
             count_,
             update.divisor,
             update.skip},
            rounding_keys);
  }

  [[nodiscard]] std::vector<StateTensor> state() const override {
    std::vector<StateTensor> result = {replicated("step", count_)};
    for (const Parameter& parameter : *parameters_) {
      for (const int moment : {0, 1}) {
        const std::string name = parameter.name + (moment == 0 ? ".exp_avg" : ".exp_avg_sq");
        const Dtype dtype = quantized() ? Dtype::kU8 : Dtype::kF32;
        result.push_back({{name, dtype, parameter.shape}, parts(parameter, moments_[moment], 1)});
        if (!quantized()) continue;
        const std::int64_t blocks = divide_up(parameter.elements(), kBlock);
        result.push_back(
            {{name + "_scale", Dtype::kF32, {blocks}}, parts(parameter, scales_[moment], kBlock)});
      }
    }
    return result;
  }

 private:
  /// A piece's position in its Hugging Face tensor.
  struct Origin {
    std::uint64_t name_hash;
    std::int64_t first_element;
  };

  [[nodiscard]] bool quantized() const { return settings_.optim == OptimizerKind::kAdamW8bit; }

  [[nodiscard]] AdamPiece views_of(const Parameter& parameter, const Piece& piece) const {
    // A tensor's last block runs into its padding, whose weights and gradients are zero.
    const std::int64_t count = round_up(piece.extent.count, quantized() ? kBlock : 1);
    const WeightShard own = own_views(*parameters_, parameter, piece, count);
    const at::Tensor moments = moments_.narrow(1, piece.state_offset, count);
    AdamPiece views{
        {own.value, own.gradient, moments[0], moments[1]}, own.operand, parameter.decays()};
    if (quantized()) {
      const at::Tensor scales = scales_.narrow(1, piece.state_offset / kBlock, count / kBlock);
      views.tensors.first_scales = scales[0];
      views.tensors.second_scales = scales[1];
    }
    return views;
  }

  /// A parameter's parts of a state buffer that has one entry per `unit` elements.
  [[nodiscard]] std::vector<StateTensor::Part> parts(const Parameter& parameter,
                                                     const at::Tensor& buffer,
                                                     std::int64_t unit) const {
    std::vector<StateTensor::Part> result;
    for (const Piece& piece : sharding_.pieces({parameter.offset, parameter.elements()})) {
      const std::int64_t entries = divide_up(piece.extent.count, unit);
      result.push_back({piece.rank, entries,
                        sharding_.owns(piece) ? buffer.narrow(0, piece.state_offset / unit, entries)
                                              : at::Tensor()});
    }
    return result;
  }

  OptimizerSettings settings_;
  const Parameters* parameters_;
  Sharding sharding_;
  at::Tensor count_;
  at::Tensor moments_;           // [2, state length]
  at::Tensor scales_;            // [2, blocks], for 8-bit moments
  std::vector<Origin> origins_;  // For 8-bit moments
  AdamUpdate update_;
};

}  // namespace

std::unique_ptr<Optimizer> make_adamw(const OptimizerSettings& settings,
                                      const Parameters& parameters, const Sharding& sharding,
                                      const Ops& ops) {
  return std::make_unique<AdamW>(settings, parameters, sharding, ops);
}

}  // namespace lockstep

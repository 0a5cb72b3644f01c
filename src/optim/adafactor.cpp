#include "adafactor_state.h"
#include "optimizers.h"

namespace lockstep {
namespace {

class Adafactor final : public Optimizer {
 public:
  Adafactor(const OptimizerSettings& settings, const Parameters& parameters, const Ops& ops)
      : weight_decay_(settings.weight_decay), state_(parameters) {
    std::vector<AdafactorTensor> tensors;
    for (const Parameter& parameter : parameters) {
      const std::int64_t rows = parameter.shape[0];
      const AdafactorState::Averages& averages = state_.averages[tensors.size()];
      const bool casts = parameters.operand_copy().defined();
      tensors.push_back({.values = parameter.value,
                         .gradients = parameter.gradient.narrow(0, 0, rows),
                         .operands = casts ? parameter.operand.narrow(0, 0, rows) : at::Tensor(),
                         .row_averages = averages.rows,
                         .column_averages = averages.columns,
                         .decays = parameter.decays()});
    }
    update_ = ops.fused_in_use().adafactor(ops, tensors);
  }

  void step(const Update& update) override {
    state_.count.add_(1).sub_(update.skip);
    update_({update.learning_rate, weight_decay_, state_.count, update.divisor, update.skip});
  }

  [[nodiscard]] std::vector<StateTensor> state() const override { return state_.tensors; }

 private:
  double weight_decay_;
  AdafactorState state_;
  AdafactorUpdate update_;
};

}  // namespace

AdafactorState::AdafactorState(const Parameters& parameters)
    : count(parameters.values().new_zeros({})),
      flat(count.new_zeros({optimizer_state_bytes(OptimizerKind::kAdafactor, parameters) /
                            std::int64_t{sizeof(float)}})),
      averages(split(parameters, flat)),
      tensors{replicated("step", count)} {
  auto own = averages.begin();
  for (const Parameter& parameter : parameters) {
    const std::string name = parameter.name + ".exp_avg_sq";
    if (parameter.is_matrix()) tensors.push_back(replicated(name + "_row", own->rows));
    tensors.push_back(replicated(parameter.is_matrix() ? name + "_col" : name, own->columns));
    ++own;
  }
}

std::vector<AdafactorState::Averages> AdafactorState::split(const Parameters& parameters,
                                                            const at::Tensor& flat) {
  std::int64_t used = 0;
  const auto take = [&](std::int64_t size) {
    return flat.narrow(0, std::exchange(used, used + size), size);
  };
  std::vector<Averages> result;
  for (const Parameter& parameter : parameters) {
    result.push_back({parameter.is_matrix() ? take(parameter.shape[0]) : at::Tensor(),
                      take(parameter.shape.back())});
  }
  return result;
}

std::unique_ptr<Optimizer> make_adafactor(const OptimizerSettings& settings,
                                          const Parameters& parameters, const Ops& ops) {
  return std::make_unique<Adafactor>(settings, parameters, ops);
}

}  // namespace lockstep

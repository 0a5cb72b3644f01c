#include "optimizers.h"

namespace lockstep {
namespace {

class Adafactor final : public Optimizer {
 public:
  Adafactor(const OptimizerSettings& settings, const Parameters& parameters, const Ops& ops)
      : weight_decay_(settings.weight_decay),
        count_(parameters.values().new_zeros({})),
        state_{replicated("step", count_)} {
    const std::int64_t floats =
        optimizer_state_bytes(OptimizerKind::kAdafactor, parameters) / std::int64_t{sizeof(float)};
    const at::Tensor flat = parameters.values().new_zeros({floats});
    std::int64_t used = 0;
    const auto add_averages = [&](const std::string& name, std::int64_t size) {
      at::Tensor averages = flat.narrow(0, std::exchange(used, used + size), size);
      state_.push_back(replicated(name, averages));
      return averages;
    };
    std::vector<AdafactorTensor> tensors;
    for (const Parameter& parameter : parameters) {
      const std::int64_t rows = parameter.shape[0];
      AdafactorTensor tensor{.values = parameter.value,
                             .gradients = parameter.gradient.narrow(0, 0, rows),
                             .decays = parameter.decays()};
      if (parameters.operand_copy().defined())
        tensor.operands = parameter.operand.narrow(0, 0, rows);
      const std::string name = parameter.name + ".exp_avg_sq";
      if (parameter.is_matrix()) tensor.row_averages = add_averages(name + "_row", rows);
      tensor.column_averages =
          add_averages(parameter.is_matrix() ? name + "_col" : name, parameter.shape.back());
      tensors.push_back(tensor);
    }
    update_ = ops.fused_in_use().adafactor(ops, tensors);
  }

  void step(const Update& update) override {
    count_.add_(1).sub_(update.skip);
    update_({update.learning_rate, weight_decay_, count_, update.divisor, update.skip});
  }

  [[nodiscard]] std::vector<StateTensor> state() const override { return state_; }

 private:
  double weight_decay_;
  at::Tensor count_;
  std::vector<StateTensor> state_;
  AdafactorUpdate update_;
};

}  // namespace

std::unique_ptr<Optimizer> make_adafactor(const OptimizerSettings& settings,
                                          const Parameters& parameters, const Ops& ops) {
  return std::make_unique<Adafactor>(settings, parameters, ops);
}

}  // namespace lockstep

#include <algorithm>

#include "lockstep/optim/clipping.h"
#include "optimizers.h"

namespace lockstep {
namespace {

constexpr double kEpsilon = 1e-30;
constexpr double kDecayPower = -0.8;

/// Adafactor as Trainer configures it: the job's learning rate, no momentum, no scaling by the
/// parameter. The update is built in the gradient's own memory.
class Adafactor final : public Optimizer {
 public:
  Adafactor(const OptimizerSettings& settings, const Parameters& parameters)
      : weight_decay_(settings.weight_decay), count_(parameters.values().new_zeros({})) {
    const std::int64_t floats =
        optimizer_state_bytes(OptimizerKind::kAdafactor, parameters) / std::int64_t{sizeof(float)};
    const at::Tensor flat = parameters.values().new_zeros({floats});
    std::int64_t used = 0;
    for (const Parameter& parameter : parameters) {
      Slot& slot = slots_.emplace_back(Slot{&parameter});
      for (const std::int64_t size : parameter.shape) {
        slot.averages.push_back(flat.narrow(0, used, size));
        used += size;
      }
    }
  }

  void step(const Update& update) override {
    count_.add_(1).sub_(update.skip);
    const Scalars scalars{update.skip.ne(0), count_.pow(kDecayPower), update.divisor.reciprocal()};
    const at::Tensor rate = update.skip.neg().add(1).mul(update.learning_rate);
    const at::Tensor decay = rate.mul(-weight_decay_).add(1);
    for (const Slot& slot : slots_) {
      const Parameter& parameter = *slot.parameter;
      const at::Tensor change = parameter.gradient.narrow(0, 0, parameter.shape[0]);
      if (change.dim() == 1) {
        normalize_vector(change, slot, scalars);
      } else {
        normalize_matrix(change, slot, scalars);
      }
      change.masked_fill_(scalars.skip, 0);
      const at::Tensor clip =
          sum_of_squares(change.view(-1)).div(change.numel()).sqrt().clamp_min(1);
      if (parameter.decays() && weight_decay_ > 0) parameter.value.mul_(decay);
      parameter.value.addcmul_(change, rate.div(clip), -1);
    }
  }

  [[nodiscard]] std::vector<StateTensor> state() const override {
    std::vector<StateTensor> result = {replicated("step", count_)};
    for (const auto& [parameter, averages] : slots_) {
      const std::string name = parameter->name + ".exp_avg_sq";
      result.push_back(replicated(averages.size() == 1 ? name : name + "_row", averages[0]));
      if (averages.size() == 2) result.push_back(replicated(name + "_col", averages[1]));
    }
    return result;
  }

 private:
  struct Slot {
    const Parameter* parameter;
    /// Running means of the squared gradient: a vector's own, or a matrix's by row and by column.
    std::vector<at::Tensor> averages;
  };

  struct Scalars {
    at::Tensor skip, newest_weight, gradient_factor;
  };

  /// `squares` are of the gradient before it is divided.
  static void track(const at::Tensor& average, const at::Tensor& squares, const Scalars& scalars) {
    const at::Tensor newest = squares.mul(scalars.gradient_factor.square()).add(kEpsilon);
    average.copy_(average.where(scalars.skip, average.lerp(newest, scalars.newest_weight)));
  }

  static void normalize_vector(const at::Tensor& gradient, const Slot& slot,
                               const Scalars& scalars) {
    track(slot.averages[0], gradient.square(), scalars);
    gradient.mul_(scalars.gradient_factor).mul_(slot.averages[0].rsqrt());
  }

  static void normalize_matrix(const at::Tensor& gradient, const Slot& slot,
                               const Scalars& scalars) {
    const at::Tensor& rows = slot.averages[0];
    const at::Tensor& columns = slot.averages[1];
    at::Tensor row_sums = rows.new_empty(rows.sizes());
    const at::Tensor column_sums = columns.new_zeros(columns.sizes());
    // In chunks, or the embeddings' squares would cost more memory than Adafactor keeps.
    const std::int64_t chunk =
        std::max<std::int64_t>(1, chunk_elements(gradient.device()) / gradient.size(1));
    for (std::int64_t first = 0; first < gradient.size(0); first += chunk) {
      const at::Tensor squares = gradient.slice(0, first, first + chunk).square();
      row_sums.slice(0, first, first + chunk).copy_(squares.sum(1));
      column_sums.add_(squares.sum(0));
    }
    track(rows, row_sums.div(gradient.size(1)), scalars);
    track(columns, column_sums.div(gradient.size(0)), scalars);
    gradient.mul_(rows.div(rows.mean()).rsqrt().mul(scalars.gradient_factor).unsqueeze(1))
        .mul_(columns.rsqrt());
  }

  double weight_decay_;
  at::Tensor count_;
  std::vector<Slot> slots_;
};

}  // namespace

std::unique_ptr<Optimizer> make_adafactor(const OptimizerSettings& settings,
                                          const Parameters& parameters) {
  return std::make_unique<Adafactor>(settings, parameters);
}

}  // namespace lockstep

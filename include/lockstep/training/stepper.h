#pragma once

#include <exception>
#include <memory>
#include <vector>

#include "lockstep/data/sampler.h"
#include "lockstep/optim/loss_scaler.h"
#include "lockstep/optim/optimizer.h"
#include "lockstep/training/phase_clock.h"
#include "lockstep/training/reducer.h"
#include "lockstep/training/workload.h"

namespace lockstep {

/// This rank's micro-batches for a step, on their way to the device.
struct PreparedStep {
  /// Counts from 0.
  std::int64_t index = 0;
  StepShare share;
  std::vector<Batch> batches;
  PhaseClock clock;
};

/// A step that the device may still be working on.
struct QueuedStep {
  std::int64_t index, examples, tokens, own_tokens;
  double learning_rate;
  /// Host memory that the device fills before the clock stops.
  at::Tensor status;
  PhaseClock clock;
  double own_flops = 0;
};

/// A step's result. It is the same on all ranks, except for `seconds`.
struct StepOutcome {
  double loss = 0, gradient_norm = 0, loss_scale = 1;
  /// The loss or a gradient was not finite, so nothing was updated.
  bool skipped = false;
  PhaseSeconds seconds{};
  /// The task's `training_figures`, by name.
  std::vector<std::pair<std::string, double>> figures;
};

/// Runs optimizer steps without ever reading from the device.
class Stepper {
 public:
  Stepper(Rank& rank, Workload& workload, const Job& job, const DistributedSampler& sampler);

  [[nodiscard]] PreparedStep prepare(std::int64_t index) const;
  QueuedStep run(PreparedStep step, double learning_rate);
  /// If this rank's activations do not fit in memory, it sets `failure` and still joins the step's
  /// collectives. If any rank fails, all return nothing, and nothing has changed.
  std::optional<QueuedStep> try_run(PreparedStep step, double learning_rate,
                                    std::exception_ptr& failure);
  /// Waits for the step.
  [[nodiscard]] StepOutcome read(const QueuedStep& step) const;

  /// All that resuming needs besides the weights.
  [[nodiscard]] std::vector<StateTensor> state() const;

 private:
  /// Returns this rank's sums: of the losses, then of each of the task's figures.
  at::Tensor compute_gradients(PreparedStep& step);
  /// NaN if it runs out of memory, which sets `failure`.
  at::Tensor compute_gradients(PreparedStep& step, std::exception_ptr& failure);
  void finish_reduction(PhaseClock& clock);
  QueuedStep update(PreparedStep step, const at::Tensor& own_loss, double learning_rate);

  Rank* rank_;
  Workload* workload_;
  const Job* job_;
  const DistributedSampler* sampler_;
  Sharding sharding_;
  GradientReducer reducer_;
  /// Whether the weights are all-gathered after each update: with a sharded optimizer, or where the
  /// ranks' hardware rounds differently.
  bool gathers_values_;
  LossScaler scaler_;
  std::unique_ptr<Optimizer> optimizer_;
  std::function<at::Tensor()> own_squared_norm_;
  std::vector<std::string> figure_names_;
};

}  // namespace lockstep

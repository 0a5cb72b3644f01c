#pragma once

#include <optional>

#include "lockstep/training/evaluation.h"
#include "lockstep/training/ledger.h"
#include "lockstep/training/plan.h"
#include "lockstep/training/reporter.h"
#include "lockstep/training/run_folder.h"
#include "lockstep/training/saver.h"
#include "lockstep/training/stop.h"

namespace lockstep {

/// The training loop. Every rank runs it, and they decide everything together.
class Trainer {
 public:
  /// Restores the plan's checkpoint, then opens `folder`, which is null on all ranks but the first.
  Trainer(Rank& rank, Workload& workload, const Job& job, Plan plan, const Identity& identity,
          RunFolder* folder, StopWatcher& stop);

  /// False if it stopped early, with a checkpoint. Otherwise the model is saved and scored.
  bool run();
  [[nodiscard]] const Progress& progress() const { return progress_; }

 private:
  struct Wishes {
    bool stop = false, save = false;
  };

  /// False if it stopped early.
  bool train();
  [[nodiscard]] bool done() const;
  [[nodiscard]] std::string stop_reason() const;
  [[nodiscard]] EvaluationOptions evaluation_options(bool interruptible) const;
  Wishes agree_on_wishes();
  /// Evaluates and saves, where either is due. False if the run has to stop.
  bool pause(Wishes wishes);
  /// False if it was cut short.
  bool evaluate_now();
  void log_samples();
  void suggest_sharing_evaluation();
  [[nodiscard]] bool improves_on_best(double value) const;
  void save(SaveRequest request);
  void save_final_model();

  Rank* rank_;
  Workload* workload_;
  const Job* job_;
  Plan plan_;
  StopWatcher* stop_;
  Progress progress_;
  DistributedSampler sampler_;
  Stepper stepper_;
  std::optional<MetricsLog> log_;
  Ledger ledger_;
  Saver saver_;
  Reporter reporter_;
  Stopwatch since_start_, since_checkpoint_;
  std::int64_t checkpoint_step_ = plan_.progress.step;
  bool checkpoint_owed_ = false, suggested_sharing_ = false;
};

}  // namespace lockstep

#pragma once

#include <optional>

#include "lockstep/optim/detail/plateau.h"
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
  /// The plan's, unless another job has taken that.
  [[nodiscard]] const fs::path& output_dir() const { return plan_.output_dir; }

 private:
  /// What some rank asks for after a step.
  struct Requests {
    bool stop = false, checkpoint = false;
  };

  /// False if it stopped early.
  bool train();
  [[nodiscard]] double learning_rate() const;
  std::optional<Metrics> score();
  [[nodiscard]] bool done() const;
  [[nodiscard]] std::string stop_reason() const;
  [[nodiscard]] EvaluationOptions evaluation_options(bool interruptible,
                                                     std::function<void()> before_failing) const;
  void explain_evaluation_memory(const std::function<void()>& work) const;
  Requests agree_on_requests();
  /// Evaluates and saves between two steps, where either is due. False if the run has to stop.
  bool pause(Requests requests);
  [[nodiscard]] bool evaluation_due() const;
  [[nodiscard]] SaveRequest what_to_save(bool new_best) const;
  void save_before_first_evaluation();
  /// Returns false, for `pause` to return.
  bool stop_with_checkpoint();
  /// False if it was interrupted.
  bool evaluate_now();
  void log_samples();
  void suggest_sharing_evaluation();
  [[nodiscard]] bool improves_on_best(double value) const;
  void save(SaveRequest request);
  void save_final_model();
  /// Adds the merged model to an adapter that was saved alone.
  void merge_at_end();
  /// After some rank ran out of memory in a step. Throws if no setting is left to try.
  void recover(const std::exception_ptr& failure);
  [[nodiscard]] DistributedSampler make_sampler() const;
  /// Leaves a checkpoint of the steps so far, whatever save_strategy says.
  void rescue();
  /// Catches up with an output_dir that was removed or taken. True if it was.
  bool follow_folder();
  MetricsLog open_logs(FolderClaim& claim) const;
  std::optional<MetricsLog> restore_and_open(const Identity& identity, RunFolder* folder);

  Rank* rank_;
  Workload* workload_;
  /// A copy, as running out of memory changes it.
  std::unique_ptr<Job> job_;
  Plan plan_;
  StopWatcher* stop_;
  Progress progress_;
  DistributedSampler sampler_;
  Stepper stepper_;
  std::optional<MetricsLog> log_;
  StepMonitor monitor_;
  Saver saver_;
  Reporter reporter_;
  Stopwatch since_start_, since_checkpoint_;
  std::int64_t checkpoint_step_ = plan_.progress.step;
  /// Stays set until a checkpoint is written.
  bool checkpoint_due_ = false;
  bool suggested_sharing_ = false;
  /// Null on all ranks but the first.
  FolderClaim* claim_;
  /// Whether the model at the top of output_dir went with its folder, and is still in memory.
  bool model_lost_ = false;
  std::optional<PlateauScheduler> plateau_;
};

}  // namespace lockstep

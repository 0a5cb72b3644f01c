#pragma once

#include <future>
#include <optional>

#include "lockstep/training/checkpoint.h"
#include "lockstep/training/detail/saved_form.h"
#include "lockstep/training/model_tensors.h"

namespace lockstep {

struct SaveSettings {
  fs::path output_dir;
  std::map<std::string, std::string> small_files;
  Identity identity;
  std::int64_t total_limit = 0;
  bool in_background = false;
  bool only_model = false;
  /// Optional. Called before each write, maybe in the background; returns the folder to use in
  /// place of `output_dir`.
  std::function<fs::path()> claim_folder;
  SavedForm form;
};

struct SaveRequest {
  bool checkpoint = false;
  /// The model at the top of output_dir.
  bool model = false;
  /// With `merge_lora: end`, that model is merged too.
  bool last = false;
};

/// Saves through rank 0. In the background, training waits only while the tensors are copied to
/// rank 0's memory. All ranks call each member together.
class Saver {
 public:
  /// `existing` is the checkpoint in output_dir that the run resumed from.
  Saver(World& world, const Workload& workload, std::vector<StateTensor> optimizer_state,
        SaveSettings settings, std::optional<Checkpoint> existing);

  /// First checks that the weights are finite and the same on all ranks, and notes that in
  /// `progress`.
  void save(SaveRequest request, Progress& progress);
  /// Throws if a write in the background has failed.
  void check();
  /// Waits until all is on disk.
  void finish();
  /// How long the last save took, its write included.
  [[nodiscard]] double last_seconds() const { return last_seconds_; }

 private:
  /// What rank 0 asks the other ranks for.
  enum Wanted : std::uint32_t { kNoMore, kOptimizerState, kMerged, kAdapter };

  void verify_weights(Progress& progress) const;
  void save_on_root(SaveRequest request, Progress& progress);
  void send_shards() const;
  [[nodiscard]] const std::vector<StateTensor>& tensors(Wanted wanted) const;
  /// Has the other ranks send their shards once.
  void stream(Wanted wanted, const ByteSink& sink) const;
  [[nodiscard]] fs::path folder() const;
  /// `model`, with a last check that `output_dir` is still the run's.
  [[nodiscard]] ModelFiles bound_to(const fs::path& output_dir, ModelFiles model) const;
  void write_or_update(const Progress& progress, const ModelFiles& model, const Payload& optimizer);
  void write(SaveRequest request, const Progress& progress, const ModelFiles& model,
             const Payload& optimizer);

  World* world_;
  const Parameters* parameters_;
  ModelTensors tensors_;
  std::vector<StateTensor> optimizer_state_;
  SaveSettings settings_;
  std::optional<Checkpoint> newest_;
  std::vector<std::byte> weights_copy_, adapter_copy_, optimizer_copy_;
  double last_seconds_ = 0;
  /// Gives the save's seconds. Last, so that it is waited for before the rest is destroyed.
  std::future<double> writing_;
};

}  // namespace lockstep

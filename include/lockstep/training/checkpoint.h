#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "lockstep/base/files.h"
#include "lockstep/training/identity.h"
#include "lockstep/training/progress.h"

// Checkpoints on disk. Only rank 0 calls these.

namespace lockstep {

inline constexpr int kCheckpointFormat = 1;
inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kOptimizerFile = "optimizer.safetensors";
inline constexpr const char* kAdapterFolder = "adapter";
inline constexpr const char* kAdapterFile = "adapter/adapter_model.safetensors";
inline constexpr const char* kAdapterConfigFile = "adapter/adapter_config.json";

/// The file of a saved model that holds all that training changes. It is what resuming reads, and
/// its checksum is the model's.
inline const char* trained_file(bool lora) { return lora ? kAdapterFile : kWeightsFile; }

/// Gives a file's bytes to a sink, in order. It may be asked again after a failure.
using Payload = std::function<void(const std::function<void(std::span<const std::byte>)>&)>;

struct ModelFiles {
  /// The config and the tokenizer.
  std::map<std::string, std::string> small;
  /// Empty where an adapter is saved alone.
  Payload weights;
  /// Empty without LoRA.
  Payload adapter;
  /// Optional. Called when all is written under temporary names; it throws to keep them from
  /// replacing anything.
  std::function<void()> before_renaming;
};

struct Checkpoint {
  fs::path folder;
  Identity identity;
  Progress progress;
  /// By file name.
  std::map<std::string, std::string> checksums;

  /// False once `save_only_model` has removed its optimizer state.
  [[nodiscard]] bool resumable() const { return checksums.contains(kOptimizerFile); }
};

struct DamagedCheckpoint {
  std::string reason;
};

fs::path checkpoint_folder(const fs::path& output_dir, std::int64_t step);

/// The steps of the checkpoints in a folder, newest first.
std::vector<std::int64_t> list_checkpoints(const fs::path& output_dir);

/// Verifies every file. Throws InputError for an intact checkpoint that this release cannot resume.
std::variant<Checkpoint, DamagedCheckpoint> read_checkpoint(const fs::path& folder,
                                                            const Heartbeat& heartbeat);

/// Writes beside `checkpoint.folder`, syncs, then renames. Fills in the checksums.
void write_checkpoint(Checkpoint& checkpoint, const ModelFiles& model, const Payload& optimizer,
                      const Heartbeat& heartbeat);

/// Replaces only the record of a checkpoint whose tensors are on disk already.
void update_checkpoint(const Checkpoint& checkpoint);

/// Keeps `limit` checkpoints up to `progress.step`, newest first. The best and the newest always
/// stay, and count towards the limit. 0 keeps all.
void rotate_checkpoints(const fs::path& output_dir, std::int64_t limit, const Progress& progress);

/// Removes the optimizer state from the checkpoints before that step.
void strip_older_checkpoints(const fs::path& output_dir, std::int64_t step);

/// Renames it before deleting it, so that a crash leaves no partial checkpoint.
void discard_checkpoint(const fs::path& folder);

/// Removes what a killed save left behind.
void remove_leftovers(const fs::path& output_dir);

/// Puts a model at the top of `output_dir`. The weights are renamed into place last, so the model
/// there is always complete, and an adapter beside it always belongs to it.
void publish_model(const fs::path& output_dir, const ModelFiles& model, const Heartbeat& heartbeat);

/// Writes those of the files that differ there.
void publish_small_files(const fs::path& output_dir,
                         const std::map<std::string, std::string>& files,
                         const Heartbeat& heartbeat);

/// A copy of a file, as a payload.
Payload file_payload(const fs::path& file);

/// Tries a few times, with pauses, before giving up with an Error that says what to do.
void with_retries(std::string_view what, const Heartbeat& heartbeat,
                  const std::function<void()>& write);

}  // namespace lockstep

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

// Checkpoints on disk. Only rank 0 comes here.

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
  Payload weights;
  /// Empty without LoRA.
  Payload adapter;
};

struct Checkpoint {
  fs::path folder;
  Identity identity;
  Progress progress;
  /// By file name.
  std::map<std::string, std::string> checksums;
};

struct DamagedCheckpoint {
  std::string reason;
};

fs::path checkpoint_folder(const fs::path& output_dir, std::int64_t step);

/// The steps of the checkpoints in a folder, newest first.
std::vector<std::int64_t> list_checkpoints(const fs::path& output_dir);

/// Verifies every file. Throws InputError for a whole checkpoint that this release cannot resume.
std::variant<Checkpoint, DamagedCheckpoint> read_checkpoint(const fs::path& folder,
                                                            const Heartbeat& heartbeat);

/// Writes beside `checkpoint.folder`, syncs, then renames. Fills in the checksums.
void write_checkpoint(Checkpoint& checkpoint, const ModelFiles& model, const Payload& optimizer,
                      const Heartbeat& heartbeat);

/// Replaces only the record of a checkpoint whose tensors are on disk already.
void update_checkpoint(const Checkpoint& checkpoint);

/// Leaves the `limit` newest up to `progress.step`, counting the best, which always stays, as does
/// the newest. 0 keeps all.
void rotate_checkpoints(const fs::path& output_dir, std::int64_t limit, const Progress& progress);

/// Never leaves a part of it under its own name.
void discard_checkpoint(const fs::path& folder);

/// Removes what a killed save left behind.
void remove_leftovers(const fs::path& output_dir);

/// Puts a model at the top of `output_dir`. The weights come last, by a rename, so that whatever
/// model is there is whole, and an adapter beside it is its own.
void publish_model(const fs::path& output_dir, const ModelFiles& model, const Heartbeat& heartbeat);

/// A copy of a file, as a payload.
Payload file_payload(const fs::path& file);

/// Tries a few times, with pauses, before giving up with an Error that says what to do.
void with_retries(std::string_view what, const Heartbeat& heartbeat,
                  const std::function<void()>& write);

}  // namespace lockstep

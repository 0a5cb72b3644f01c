#pragma once

#include <set>

#include "lockstep/hub/weights.h"
#include "lockstep/job/job.h"
#include "lockstep/training/checkpoint.h"

// The model at the top of output_dir may be rounded and split into shards. A checkpoint never is.

namespace lockstep {

inline constexpr const char* kWeightsIndexFile = "model.safetensors.index.json";

struct SavedForm {
  Dtype dtype = Dtype::kF32;
  /// In bytes; 0 for one file.
  std::int64_t max_shard_size = 0;
  MergeLora merge = MergeLora::kAlways;
};

/// With the defaults that depend on other keys.
SavedForm saved_form(const Job& job);

/// `model.weights` is one fp32 file of these tensors, in this order; it is empty for an adapter
/// that is saved alone.
struct SavedModel {
  ModelFiles files;
  std::vector<TensorInfo> tensors;
  /// Of that file, if it is the best model. It stays with the weights in any form.
  std::string checksum;
  /// Whether the weights were put together from another form, and so hash to something else.
  bool reassembled = false;
};

/// `publish_model`, in that form. Of shards, the index is removed first and written last.
void publish_in_form(const fs::path& output_dir, const SavedModel& model, const SavedForm& form,
                     const Heartbeat& heartbeat);

/// The weights and the adapter of a saved model or a checkpoint, to publish again in that form.
SavedModel stored_model(const fs::path& folder, const SavedForm& form);

/// The small files, with the config naming that dtype.
std::map<std::string, std::string> with_dtype(std::map<std::string, std::string> files,
                                              Dtype dtype);

/// Whether the folder has a model's weights, in one file or in shards.
bool holds_weights(const fs::path& folder);
/// The same, or an adapter.
bool holds_model(const fs::path& folder);
/// Whether it has the weights as they would be saved.
bool holds_weights_in_form(const fs::path& folder, const SavedForm& form);
/// The checksum that they have, or would have, as one fp32 file.
std::string checksum_of_weights(const fs::path& folder, const Heartbeat& heartbeat);
/// The shards in the folder that a run wrote, and their index.
std::set<std::string> own_shard_files(const fs::path& folder);

}  // namespace lockstep

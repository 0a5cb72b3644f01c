#pragma once

#include <deque>
#include <optional>

#include "durable_files.h"
#include "lockstep/training/detail/saved_form.h"

namespace lockstep {

/// In the `__metadata__` of every file that is not a plain copy of the fp32 weights.
inline constexpr const char* kWeightsChecksumKey = "lockstep_checksum";

/// A model's weights in their saved form, under temporary names.
class WeightFiles {
 public:
  /// Writes them.
  WeightFiles(fs::path folder, const SavedModel& model, const SavedForm& form,
              const Heartbeat& heartbeat);

  /// Replaces the folder's weights. With no weights, it only removes those.
  void publish() const;

 private:
  struct Shard {
    std::string name;
    std::vector<TensorInfo> tensors;
    std::int64_t elements = 0;
  };

  void split(std::vector<TensorInfo> tensors, const SavedForm& form);
  void convert(const SavedModel& model, Dtype dtype, const Heartbeat& heartbeat) const;
  [[nodiscard]] std::string index() const;

  fs::path folder_;
  std::vector<Shard> shards_;
  std::deque<TemporaryPath> temporary_;
};

}  // namespace lockstep

#pragma once

#include <optional>

#include "lockstep/base/files.h"
#include "lockstep/hub/download.h"
#include "lockstep/models/source.h"

namespace lockstep {

/// Finds the folders with the parts of a job's model, and downloads each part when it is first
/// asked for. They are one folder, unless the job names an adapter or a part of its own.
class ModelFolders {
 public:
  ModelFolders(const ModelSettings& settings, const DataSettings& data,
               const Environment& environment, Heartbeat heartbeat);

  /// These two are the base model's, where the job names an adapter.
  [[nodiscard]] ModelConfig config() const;
  [[nodiscard]] fs::path weights() const;
  [[nodiscard]] fs::path tokenizer() const;
  [[nodiscard]] bool has_tokenizer() const;
  /// The file or folder of the key `chat_template`.
  [[nodiscard]] fs::path chat_template() const;
  /// Null where the job names none.
  [[nodiscard]] std::shared_ptr<const StoredAdapter> adapter() const;
  /// The folder with the config that was saved along with the adapter; empty if there is none.
  [[nodiscard]] fs::path beside_adapter() const;

 private:
  enum class Part { kNone, kConfig, kTokenizer, kWeights };

  [[nodiscard]] ModelRequest named(const std::string& name, const std::string& key) const;
  [[nodiscard]] fs::path fetch(ModelRequest request, Part part) const;
  void follow_adapter();

  const ModelSettings* settings_;
  fs::path cache_dir_;
  const Environment* environment_;
  Heartbeat heartbeat_;
  ModelRequest model_, base_;
  fs::path model_folder_;
  std::optional<ModelConfig> adapter_config_;
};

}  // namespace lockstep

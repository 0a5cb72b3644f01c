#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "lockstep/base/environment.h"
#include "lockstep/base/heartbeat.h"
#include "lockstep/hub/weights.h"
#include "lockstep/job/job.h"
#include "lockstep/models/family.h"
#include "lockstep/text/tokenizer.h"

namespace lockstep {

class ChatTemplate;
struct StoredAdapter;

/// The model that a job names, with the job's tokens and dropout applied.
struct ModelSource {
  /// Empty for a model from scratch, and so is `weights`.
  std::filesystem::path folder;
  std::optional<Weights> weights;
  ModelConfig config;
  Tokenizer tokenizer;
  Architecture architecture;
  /// The vocabulary that the weights were saved with.
  std::int64_t stored_vocabulary = 0;
  /// Whether the weights lack the classifier that the job needs.
  bool new_head = false;
  /// Whether the config said that the weights include a classifier.
  bool was_classifier = false;
  /// The base model's `generation_config.json`, or null.
  nlohmann::json generation_config;
  /// Where the job names a PEFT adapter. `weights` are then its base's.
  std::shared_ptr<const StoredAdapter> adapter;
  /// The tokens that the weights have not learned in their role: new ones, and the job's own BOS
  /// and EOS.
  std::set<TokenId> new_tokens;
  DataRules rules = kNewestDataRules;
  /// Set if the job's texts go through the tokenizer's chat template.
  std::shared_ptr<ChatTemplate> chat;

  [[nodiscard]] bool vocabulary_grew() const { return architecture.vocabulary > stored_vocabulary; }
  /// The tokens that end a text: the tokenizer's, and any more that a chat model names.
  [[nodiscard]] std::set<TokenId> end_tokens() const;
  /// Name to content, for every file of a saved model but its weights.
  [[nodiscard]] std::map<std::string, std::string> files() const;
};

/// Downloads what is needed. Throws InputError. Of `data`, it takes `cache_dir` and `rules`.
ModelSource open_model_source(const ModelSettings& settings, const DataSettings& data,
                              const Environment& environment, const Heartbeat& heartbeat);
ModelSource open_model_source(const ModelSettings& settings, const Environment& environment,
                              const Heartbeat& heartbeat);

/// The job's tokenizer alone, with its special tokens.
Tokenizer open_tokenizer(const ModelSettings& settings, const DataSettings& data,
                         const Environment& environment, const Heartbeat& heartbeat);
Tokenizer open_tokenizer(const ModelSettings& settings, const Environment& environment,
                         const Heartbeat& heartbeat);

}  // namespace lockstep

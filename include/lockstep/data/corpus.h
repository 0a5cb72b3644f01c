#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/base/heartbeat.h"
#include "lockstep/data/dataset.h"
#include "lockstep/job/job.h"

namespace lockstep {

class ChatTemplate;

/// What the model and the process contribute to reading the data.
struct CorpusOptions {
  /// The most tokens that the model takes in one sequence.
  std::int64_t model_limit = 0;
  /// 0 takes the number of classes from the data, where the layout has classes.
  std::int64_t num_labels = 1;
  /// The class names of an existing classifier, by index.
  std::vector<std::string> label_names;
  /// Where token stores are kept. Empty writes nothing: the stores are built in memory.
  std::filesystem::path cache_dir;
  int threads = 1;
  Heartbeat heartbeat = no_heartbeat;
  /// Set if the records go through it.
  std::shared_ptr<const ChatTemplate> chat_template;
};

/// What was read for one key, such as `train_file`.
struct FilesRead {
  std::int64_t files = 0;
  /// As the files spell them, in the layout's order. Empty for plain text.
  std::vector<std::string> columns;
};

/// One of several sources of training data.
struct TrainingSource {
  /// Its first entry in `train_file`.
  std::string name;
  std::string layout;
  /// After the validation split.
  MixedSource examples;
};

struct Corpus {
  /// Null where the job has no such data.
  std::shared_ptr<const Dataset> train, validation, test;
  /// The length that examples are truncated to, or the block size.
  std::int64_t max_length = 0;
  /// Records that had no text or no target.
  std::int64_t skipped = 0;
  /// Class names by index; empty for one label, or for pairs whose classes are numbers.
  std::vector<std::string> label_names;
  /// `train_file`, `validation_file` and `test_file`, where set, to a hash of their token ids and
  /// labels. Independent of paths, threads and the cache's format.
  std::map<std::string, std::string> fingerprints;
  /// For the log; the same whether the stores were built or reused.
  std::vector<std::string> warnings;
  bool reused_cache = false;
  /// By key, like `fingerprints`.
  std::map<std::string, FilesRead> read;
  /// What the records are taken for, such as "chats".
  std::string layout;
  /// Empty unless the training data is mixed.
  std::vector<TrainingSource> sources;
};

/// Tokenizes the job's files, or maps the stores of an earlier run, and applies the split and the
/// sample limits. Processes may call it at once: one builds, the others wait. Throws InputError.
Corpus load_corpus(const Job& job, const Tokenizer& tokenizer, const CorpusOptions& options);

/// The unlabelled pairs of `input_file`, one example per record, in order. `warnings`, when given,
/// receives those for the log.
std::shared_ptr<const Dataset> load_pairs_to_score(const Job& job, const Tokenizer& tokenizer,
                                                   const CorpusOptions& options,
                                                   std::vector<std::string>* warnings = nullptr);

}  // namespace lockstep

#pragma once

#include "lockstep/data/corpus.h"
#include "lockstep/data/detail/layout.h"

namespace lockstep::data {

struct CorpusSettings {
  DataSettings data;
  /// Decides the validation split.
  std::uint64_t seed = 0;
  /// Without evaluation, nothing is split off.
  bool evaluates = true;
};

CorpusSettings corpus_settings(const Job& job);

/// The size of the files of `train_file`; empty if it is unset, or they are not here.
std::optional<std::int64_t> training_bytes(const DataSettings& settings);

/// As `lockstep::load_corpus`, for any layout.
Corpus load_corpus(const CorpusSettings& settings, const Layout& layout, const Tokenizer& tokenizer,
                   const CorpusOptions& options);

/// The examples of `input_file` in order, with the warnings for the log.
struct InputFile {
  std::shared_ptr<const Dataset> examples;
  std::vector<std::string> warnings;
};
InputFile load_input_file(const std::filesystem::path& input_file, const DataSettings& settings,
                          const Layout& layout, const Tokenizer& tokenizer,
                          const CorpusOptions& options);

}  // namespace lockstep::data

#pragma once

#include "lockstep/data/corpus.h"
#include "lockstep/data/detail/sources.h"

namespace lockstep::data {

/// About how much text the files of `train_file` hold; empty if it is unset, or they are not here.
std::optional<std::int64_t> training_bytes(const DataSettings& settings);

/// As `lockstep::load_corpus`, for any task's layouts.
Corpus load_corpus(const Job& job, const LayoutOf& layout_of, const Tokenizer& tokenizer,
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

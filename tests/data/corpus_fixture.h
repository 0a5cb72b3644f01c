#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "lockstep/data/corpus.h"
#include "support/scratch.h"

namespace lockstep::testing {

/// A job on the byte tokenizer, without evaluation, whose files lie in a scratch folder.
class CorpusFixture : public ::testing::Test {
 protected:
  CorpusFixture() {
    job.evaluation.eval_strategy = Strategy::kNo;
    tokenizer.set_passes_type_ids(true);
  }

  std::vector<std::string> file(const std::string& name, std::string_view content) {
    return {scratch.write(name, content).string()};
  }

  Corpus load() { return load_corpus(job, tokenizer, options); }

  std::string refusal() {
    try {
      load();
    } catch (const InputError& error) {
      return error.what();
    }
    return "nothing was refused";
  }

  /// With `$` for the end token.
  std::vector<std::string> texts(const std::shared_ptr<const Dataset>& dataset) {
    std::vector<std::string> all;
    for (std::int64_t i = 0; i < dataset->size(); ++i) {
      std::string& text = all.emplace_back();
      for (const TokenId& id : dataset->at(i).tokens) {
        text += id == tokenizer.token(TokenRole::kEos) ? "$" : tokenizer.decode({&id, 1}, false);
      }
    }
    return all;
  }

  Scratch scratch;
  Job job;
  Tokenizer tokenizer = Tokenizer::bytes();
  CorpusOptions options{.model_limit = 2048};
};

}  // namespace lockstep::testing

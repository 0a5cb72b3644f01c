// The entry points that take a whole Job. They serve the tasks that have a TaskKind.

#include "lockstep/base/error.h"
#include "lockstep/data/detail/layouts.h"
#include "lockstep/data/detail/loading.h"
#include "lockstep/data/detail/named_dataset.h"

namespace lockstep {

Corpus load_corpus(const Job& job, const Tokenizer& tokenizer, const CorpusOptions& options) {
  if (!job.other_task.empty())
    throw Error("load_corpus does not know task {}; use load_data", job.other_task);
  if (!job.data.dataset.dataset_name.empty() && job.data.train_file.empty()) {
    Job fetched = job;
    data::open_named_dataset(fetched, Command::kTrain, Environment::of_this_process(),
                             options.heartbeat);
    return load_corpus(fetched, tokenizer, options);
  }
  const auto layout_of = [](const Job& own) {
    return own.task == TaskKind::kCrossEncoder
               ? data::labelled_pair_layout(own.pairs, own.text.max_length)
               : data::text_layout(own.text, !own.model.bos_token.empty());
  };
  return data::load_corpus(job, layout_of, tokenizer, options);
}

std::shared_ptr<const Dataset> load_pairs_to_score(const Job& job, const Tokenizer& tokenizer,
                                                   const CorpusOptions& options,
                                                   std::vector<std::string>* warnings) {
  data::InputFile input = data::load_input_file(
      job.input_file, job.data, data::unlabelled_pair_layout(job.pairs, job.text.max_length),
      tokenizer, options);
  if (warnings != nullptr) *warnings = std::move(input.warnings);
  return input.examples;
}

}  // namespace lockstep

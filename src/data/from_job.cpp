// The entry points that take a whole Job. They serve the tasks that have a TaskKind.

#include "lockstep/base/error.h"
#include "lockstep/data/detail/layouts.h"
#include "lockstep/data/detail/loading.h"

namespace lockstep {

data::CorpusSettings data::corpus_settings(const Job& job) {
  return {job.data, job.schedule.seed, job.evaluation.evaluates()};
}

Corpus load_corpus(const Job& job, const Tokenizer& tokenizer, const CorpusOptions& options) {
  if (!job.other_task.empty())
    throw Error("load_corpus does not know task {}; use load_data", job.other_task);
  const data::Layout layout = job.task == TaskKind::kCrossEncoder
                                  ? data::labelled_pair_layout(job.pairs, job.text.max_length)
                                  : data::text_layout(job.text, !job.model.bos_token.empty());
  return data::load_corpus(data::corpus_settings(job), layout, tokenizer, options);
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

// Reads the first file as a job's data. The preamble's two bytes choose the columns and `encoding`.

#include <array>
#include <stdexcept>

#include "fuzz_input.h"
#include "lockstep/data/corpus.h"
#include "lockstep/data/detail/found_layout.h"
#include "lockstep/data/detail/kept_columns.h"
#include "lockstep/data/detail/layouts.h"
#include "lockstep/data/detail/loading.h"

namespace lockstep::testing {
namespace {

enum class Use {
  kText,
  kLines,
  kPrompts,
  kScoredPairs,
  kHeadlessPairs,
  kClasses,
  kScoring,
  kRanking,
  kMargins,
  kTextClasses,
  kFoundLayout,
  kKeptColumns,
  kCount
};

Job job_for(Use use) {
  Job job;
  job.evaluation.eval_strategy = Strategy::kNo;
  job.text.line_by_line = use == Use::kLines;
  if (use == Use::kPrompts) {
    job.text.prompt_column = "a";
    job.text.response_column = "b";
  }
  if (use >= Use::kScoredPairs) job.task = TaskKind::kCrossEncoder;
  if (use == Use::kHeadlessPairs) {
    job.data.column_names = {"a", "b", "label"};
    job.pairs.group_column = "a";
  }
  if (use == Use::kMargins) job.pairs.loss = PairLoss::kMarginMse;
  return job;
}

void check_examples(const Dataset& dataset, const Tokenizer& tokenizer) {
  for (std::int64_t i = 0; i < dataset.size(); ++i) {
    for (const TokenId id : dataset.at(i).tokens) {
      if (id < 0 || id >= tokenizer.size()) throw std::logic_error("a token has no embedding");
    }
  }
}

void read_data(const FuzzInput& input) {
  constexpr auto kEncodings = std::to_array({"", "utf-8", "latin1", "utf-16"});
  static const Tokenizer tokenizer = Tokenizer::bytes();
  if (input.files.empty()) return;
  const auto use = static_cast<Use>(input.choice(0, static_cast<std::size_t>(Use::kCount)));
  Job job = job_for(use);
  job.data.encoding = kEncodings.at(input.choice(1, kEncodings.size()));
  job.input_file = input.files.front();
  job.data.train_file = {job.input_file.string()};
  if (use == Use::kKeptColumns) {
    data::read_kept_columns(
        job.input_file, job.data, {{"", "a"}, {"", "c"}}, no_heartbeat,
        [](const nlohmann::ordered_json& row) { static_cast<void>(row.dump()); });
    return;
  }
  if (use == Use::kFoundLayout) {
    job.data.train_file.assign(input.files.begin(), input.files.end());
    job.data.train_weights.assign(input.files.size(), 1);
    const auto layout_of = [](const Job& own) { return data::find_language_layout(own).layout; };
    return check_examples(*data::load_corpus(job, layout_of, tokenizer, {.model_limit = 32}).train,
                          tokenizer);
  }
  if (use >= Use::kRanking) {
    const bool classifies = use == Use::kTextClasses;
    const data::Layout layout = classifies
                                    ? data::single_text_layout(job.text, "", /*labelled=*/true)
                                    : data::find_pair_layout(job).layout;
    const Corpus corpus =
        data::load_corpus(job, [&](const Job&) -> const data::Layout& { return layout; }, tokenizer,
                          {.model_limit = 32, .num_labels = classifies ? 0 : 1});
    const std::array<std::int64_t, 2> step = {0, corpus.train->size() - 1};
    if (corpus.train->together(step, 0).size() != 2)
      throw std::logic_error("a step lost an example");
    return check_examples(*corpus.train, tokenizer);
  }
  const CorpusOptions options{.model_limit = 32, .num_labels = use == Use::kClasses ? 3 : 1};
  check_examples(use == Use::kScoring ? *load_pairs_to_score(job, tokenizer, options)
                                      : *load_corpus(job, tokenizer, options).train,
                 tokenizer);
}

}  // namespace
}  // namespace lockstep::testing

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return lockstep::testing::fuzz(data, size, lockstep::testing::read_data);
}

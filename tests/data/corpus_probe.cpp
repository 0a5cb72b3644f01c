// Takes the flags of `train` or `train score` and prints the examples as JSON. The model is a
// tokenizer's folder, which prints ids, or `bytes`, which prints text. After a first argument of
// `--totals` it counts the examples without printing them.

#include <iostream>
#include <nlohmann/json.hpp>

#include "lockstep/base/error.h"
#include "lockstep/base/memory.h"
#include "lockstep/data/corpus.h"
#include "lockstep/job/command_line.h"

namespace lockstep {
namespace {

using nlohmann::json;

json describe(const Example& example, const Job& job, const Tokenizer& tokenizer) {
  const auto part = [&](std::span<const TokenId> ids) {
    if (job.model.model_name_or_path == "bytes") return json(tokenizer.decode(ids, true));
    return json(std::vector(ids.begin(), ids.end()));
  };
  if (job.task == TaskKind::kCausalLm) return part(example.tokens);
  return json::array({part(example.tokens.first(example.second_type_start)),
                      part(example.tokens.subspan(example.second_type_start)), example.label});
}

json run(const Invocation& invocation, bool totals_only) {
  Job job = invocation.job;
  const std::string& model = job.model.model_name_or_path;
  const Tokenizer tokenizer = model == "bytes" ? Tokenizer::bytes() : Tokenizer::load(model);
  const CorpusOptions options{.model_limit = 1'048'576,
                              .num_labels = job.pairs.num_labels.value_or(1),
                              .cache_dir = job.data.cache_dir,
                              .threads = static_cast<int>(job.hardware.threads.value_or(1))};
  Corpus corpus;
  if (invocation.command == Command::kScore) {
    job.task = TaskKind::kCrossEncoder;
    corpus.train = load_pairs_to_score(job, tokenizer, options, &corpus.warnings);
  } else {
    corpus = load_corpus(job, tokenizer, options);
  }
  json examples = json::array();
  json first_targets = json::array();
  for (std::int64_t i = 0; i < corpus.train->size() && !totals_only; ++i) {
    examples.push_back(describe(corpus.train->at(i), job, tokenizer));
    first_targets.push_back(corpus.train->at(i).first_target);
  }
  return {{"examples", examples},
          {"first_targets", first_targets},
          {"tokens", corpus.train->totals().tokens},
          {"cut", corpus.train->totals().cut},
          {"skipped", corpus.skipped},
          {"warnings", corpus.warnings},
          {"label_names", corpus.label_names},
          {"reused", corpus.reused_cache},
          {"peak_bytes", peak_resident_bytes()}};
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) try {
  const bool totals_only = argc > 1 && std::string_view(argv[1]) == "--totals";
  const std::vector<std::string> arguments(argv + (totals_only ? 2 : 1), argv + argc);
  std::cout << lockstep::run(lockstep::parse_command_line(arguments, {}), totals_only) << '\n';
} catch (const lockstep::InputError& error) {
  std::cerr << error.what() << '\n';
  return lockstep::kExitBadInput;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return lockstep::kExitFailed;
}

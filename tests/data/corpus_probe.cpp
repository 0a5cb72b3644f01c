// Takes the flags of `train` or `train score` and prints the examples as JSON. The model is a
// tokenizer's folder, which prints ids, or `bytes`, which prints text. Its own flags:
//   --totals   Counts the examples without printing them.
//   --rules=1  Reads by version 1 of the data rules.
//   --prompts  With `score`: prints the prompts that `train generate` takes from input_file.
//   --kept     With `score`: prints the values of keep_columns.
//   --found    Prints the files that dataset_name stands for.

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "lockstep/base/detail/exit_code.h"
#include "lockstep/base/memory.h"
#include "lockstep/data/corpus.h"
#include "lockstep/data/detail/kept_columns.h"
#include "lockstep/data/detail/named_dataset.h"
#include "lockstep/data/detail/prompts.h"
#include "lockstep/data/sampler.h"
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

json kept_values(const Job& job) {
  std::vector<data::Column> columns(job.pairs.keep_columns.size());
  std::ranges::transform(job.pairs.keep_columns, columns.begin(), [](const std::string& name) {
    return data::Column{"keep_columns", name};
  });
  json rows = json::array();
  data::read_kept_columns(job.input_file, job.data, columns, no_heartbeat,
                          [&](const nlohmann::ordered_json& row) { rows.emplace_back(row); });
  return rows;
}

/// The examples of the first epochs, as the sampler gives them.
json epochs_of(const Dataset& train, const Job& job, const Tokenizer& tokenizer) {
  const DistributedSampler sampler(
      train, {train.size(), train.size(), job.data.shuffle, job.schedule.seed}, 1);
  json epochs = json::array();
  for (int epoch = 0; epoch < job.schedule.num_train_epochs; ++epoch) {
    const StepShare share = sampler.share(epoch, 0);
    json& examples = epochs.emplace_back();
    for (const Example& example : share.own_examples.at(0))
      examples.push_back(describe(example, job, tokenizer));
  }
  return epochs;
}

json run(std::vector<std::string> arguments) {
  const auto take_flag = [&](const char* flag) { return std::erase(arguments, flag) > 0; };
  const bool totals_only = take_flag("--totals");
  const bool old_rules = take_flag("--rules=1");
  const bool prompts = take_flag("--prompts");
  const bool kept = take_flag("--kept");
  const bool found = take_flag("--found");
  const Invocation invocation = parse_command_line(arguments, {});
  Job job = invocation.job;
  if (kept) return kept_values(job);
  if (found) {
    data::open_named_dataset(job, invocation.command, Environment::of_this_process(), no_heartbeat);
    return {{"train", job.data.train_file},
            {"validation", job.data.validation_file},
            {"test", job.data.test_file}};
  }
  if (old_rules) job.data.rules = DataRules::kVersion1;
  if (prompts) return read_prompts(job.input_file, job.data, job.text.prompt_column);

  const std::string& model = job.model.model_name_or_path;
  Tokenizer tokenizer = model == "bytes" ? Tokenizer::bytes() : Tokenizer::load(model);
  if (model == "bytes") tokenizer.set_passes_type_ids(true);  // They show where a pair is split.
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
  json validation = json::array();
  for (std::int64_t i = 0; corpus.validation && i < corpus.validation->size() && !totals_only;
       ++i) {
    validation.push_back(describe(corpus.validation->at(i), job, tokenizer));
  }
  json read;
  for (const auto& [key, one] : corpus.read)
    read[key] = {{"files", one.files}, {"columns", one.columns}};
  return {{"examples", examples},
          {"epochs",
           job.data.train_weights.empty() ? json() : epochs_of(*corpus.train, job, tokenizer)},
          {"validation", validation},
          {"read", read},
          {"fingerprints", corpus.fingerprints},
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
  spdlog::set_default_logger(spdlog::stderr_logger_st("probe"));
  std::cout << lockstep::run({argv + 1, argv + argc}) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return lockstep::exit_code_of(error);
}

// Takes one JSON request on stdin: `flags` of `train`, whose model is a tokenizer's folder, and the
// data `rules`. Prints the examples' ids and the tokens of generation's `prompts`, and writes the
// tokenizer into `output_dir`.

#include <iostream>
#include <nlohmann/json.hpp>

#include "lockstep/base/detail/exit_code.h"
#include "lockstep/base/files.h"
#include "lockstep/data/corpus.h"
#include "lockstep/job/command_line.h"
#include "lockstep/text/detail/special_tokens.h"

namespace lockstep {
namespace {

using nlohmann::json;

/// As a run prepares it, which takes LibTorch.
Tokenizer prepare_tokenizer(const Job& job, const std::string& model_type) {
  const ModelSettings& settings = job.model;
  Tokenizer tokenizer = Tokenizer::load(settings.model_name_or_path);
  for (const auto& [role, token] : {std::pair{TokenRole::kBos, settings.bos_token},
                                    {TokenRole::kEos, settings.eos_token},
                                    {TokenRole::kPad, settings.pad_token}}) {
    if (!token.empty()) tokenizer.set_token(role, token);
  }
  for (const std::string& token : settings.additional_special_tokens) {
    tokenizer.add_special_token(token);
  }
  if (!settings.bos_token.empty()) tokenizer.start_with_bos();
  if (job.data.rules != DataRules::kVersion1) tokenizer.fit_to_model_type(model_type);
  return tokenizer;
}

json answer(const json& request) {
  Job job = parse_command_line(request["flags"].get<std::vector<std::string>>(), {}).job;
  job.data.rules = request.value("rules", kNewestDataRules);
  const Tokenizer tokenizer = prepare_tokenizer(job, request["model_type"]);
  for (const auto& [name, content] : tokenizer.files()) {
    File::create(fs::path(job.output.output_dir) / name).write(content);
  }
  const Corpus corpus = load_corpus(
      job, tokenizer, {.model_limit = 4096, .num_labels = 1, .cache_dir = job.data.cache_dir});
  json reply = {{"fingerprint", corpus.fingerprints.at("train_file")}};
  for (std::int64_t i = 0; i < corpus.train->size(); ++i) {
    const Example example = corpus.train->at(i);
    reply["ids"].push_back(std::vector(example.tokens.begin(), example.tokens.end()));
    reply["first_targets"].push_back(example.first_target);
    reply["second_type_starts"].push_back(example.second_type_start);
  }
  for (const std::string prompt : request["prompts"]) {
    reply["prompts"].push_back(prompt_tokens(tokenizer, prompt, !job.model.bos_token.empty()));
  }
  return reply;
}

}  // namespace
}  // namespace lockstep

int main() try {
  std::cout << lockstep::answer(nlohmann::json::parse(std::cin)) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return lockstep::exit_code_of(error);
}

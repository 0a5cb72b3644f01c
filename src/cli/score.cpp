#include <spdlog/spdlog.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "commands.h"
#include "lockstep/base/error.h"
#include "lockstep/base/hash.h"
#include "lockstep/tasks/cross_encoder.h"
#include "lockstep/training/evaluation.h"

namespace lockstep {
namespace {

std::string fingerprint_of(const Dataset& pairs) {
  Hasher hasher;
  for (std::int64_t i = 0; i < pairs.size(); ++i) hasher.add(std::as_bytes(pairs.at(i).tokens));
  return hasher.hex();
}

/// One score, or one for each class and the class that has the highest.
std::string line_for(std::span<const float> logits, const CrossEncoder& task,
                     const std::vector<std::string>& names) {
  if (logits.size() == 1) return nlohmann::json{{"score", task.score(logits[0])}}.dump();
  nlohmann::ordered_json line;
  for (const float logit : logits) line["score"].push_back(task.score(logit));
  const auto best = std::ranges::max_element(logits) - logits.begin();
  line["label"] =
      names.empty() ? nlohmann::ordered_json(best) : nlohmann::ordered_json(names[best]);
  return line.dump();
}

}  // namespace

int run_score(Rank& rank, Job job) {
  Workload workload = open_workload(rank, job, Purpose::kInference);
  const auto& task = dynamic_cast<const CrossEncoder&>(*workload.task);
  const CorpusOptions options = corpus_options(rank, job, task);
  std::vector<std::string> warnings;
  const auto pairs = load_pairs_to_score(job, workload.source.tokenizer, options, &warnings);
  for (const std::string& warning : warnings) spdlog::warn(warning);
  require_same_files(rank.world(), fingerprint_of(*pairs), "data in input_file");
  load_model(workload, rank, job);

  const std::vector<float> logits =
      predict(rank, workload, *pairs, {job.batch.per_device_eval_batch_size, /*on_all_ranks=*/true})
          .value();
  for (std::int64_t i = 0; rank.world().is_root() && i < pairs->size(); ++i) {
    print_result(rank.world(),
                 line_for(std::span(logits).subspan(i * options.num_labels, options.num_labels),
                          task, options.label_names));
    rank.world().beat();
  }
  return kExitDone;
}

}  // namespace lockstep

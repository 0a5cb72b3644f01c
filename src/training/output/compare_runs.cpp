#include "lockstep/training/detail/compare_runs.h"

#include <algorithm>

#include "lockstep/base/error.h"
#include "lockstep/tasks/detail/registry.h"
#include "lockstep/training/run_folder.h"
#include "run_record.h"

namespace lockstep {
namespace {

struct StoredRun {
  ComparedRun shown;
  Identity identity;
};

StoredRun read_stored_run(const fs::path& folder) {
  std::error_code ignored;
  if (!fs::is_directory(folder, ignored))
    throw InputError("there is no folder {}", folder.string());
  const std::optional<RunRecord> record = read_run_record(folder);
  if (!record)
    throw InputError("{} is not the output_dir of a run: it has no {}", folder.string(), kRunFile);
  const Job job = fs::exists(folder / kJobFile)
                      ? read_saved_job(folder / kJobFile, registered_task_rules())
                      : Job();
  ComparedRun run{.name = job.output.run_name,
                  .folder = folder,
                  .metrics_file = folder / kMetricsFile,
                  .keys = all_keys(job)};
  for (const char* place : {"output_dir", "logging_dir", "cache_dir", "run_name"})
    run.keys.erase(place);
  // The record has what the run used, even if somebody has edited job.yaml since.
  for (const auto& [key, value] : record->identity.keys) {
    if (run.keys.contains(key)) run.keys[key] = value;
  }
  run.keys["global_batch_size"] = std::to_string(record->identity.global_batch_size);
  read_results(run, folder / kSummaryFile);
  return {std::move(run), record->identity};
}

template <class Value>
bool differ(const std::vector<StoredRun>& runs, const Value& value_of) {
  return std::ranges::any_of(
      runs, [&](const StoredRun& run) { return value_of(run) != value_of(runs[0]); });
}

/// What decides the tokens that a run is evaluated on.
std::vector<std::string> validation_of(const StoredRun& run) {
  const auto& [keys, data] = std::tie(run.shown.keys, run.identity.data);
  std::vector<std::string> facts = {keys.at("max_eval_samples"), keys.at("block_size")};
  if (data.contains("validation_file")) {
    facts.push_back(data.at("validation_file"));
  } else if (data.contains("train_file")) {
    facts.insert(facts.end(), {data.at("train_file"), keys.at("seed"),
                               keys.at("validation_split_percentage"), keys.at("shuffle_split")});
  }
  return facts;
}

void add_doubts(Comparison& comparison, const std::vector<StoredRun>& runs) {
  std::vector<std::string>& warnings = comparison.warnings;
  const auto tokens = [](const StoredRun& run) {
    const auto found = run.identity.data.find("train_file");
    return found != run.identity.data.end() ? found->second : "";
  };
  if (differ(runs, tokens)) warnings.emplace_back("the runs were trained on different tokens");
  std::vector<StoredRun> scored;
  std::ranges::copy_if(runs, std::back_inserter(scored),
                       [](const StoredRun& run) { return !run.shown.scores.empty(); });
  const std::size_t before = warnings.size();
  for (const char* key : {"task", "loss", "beta", "pos_weight", "num_negatives"}) {
    if (differ(scored, [&](const StoredRun& run) { return run.shown.keys.at(key); }))
      warnings.push_back(fmt::format("{} differs, so the losses are not comparable", key));
  }
  if (differ(scored, validation_of))
    warnings.emplace_back(
        "the validation data, its split or its tokens may differ, so the scores need not be "
        "comparable");
  comparison.are_comparable = warnings.size() == before;
}

}  // namespace

Comparison compare_runs(std::span<const std::string> folders) {
  std::vector<StoredRun> runs(folders.size());
  std::ranges::transform(folders, runs.begin(), read_stored_run);
  Comparison comparison;
  add_doubts(comparison, runs);
  for (const StoredRun& stored : runs) {
    ComparedRun& run = comparison.runs.emplace_back(stored.shown);
    std::erase_if(run.keys, [&](const auto& entry) {
      return !differ(runs,
                     [&](const StoredRun& other) { return other.shown.keys.at(entry.first); });
    });
    const auto is_namesake = [&](const StoredRun& other) { return other.shown.name == run.name; };
    if (run.name.empty() || std::ranges::count_if(runs, is_namesake) > 1)
      run.name = run.folder.string();
  }
  return comparison;
}

}  // namespace lockstep

#include "run_record.h"

#include <nlohmann/json.hpp>

#include "lockstep/base/error.h"
#include "lockstep/training/detail/saved_form.h"
#include "lockstep/training/run_folder.h"

namespace lockstep {

using nlohmann::json;

std::optional<RunRecord> read_run_record(const fs::path& folder) {
  const fs::path file = folder / kRunFile;
  if (!fs::exists(file)) return std::nullopt;
  try {
    const json record = json::parse(read_file(file));
    if (record.at("format") != kRunFormat) {
      throw InputError("{} has format {}, and this release knows {}", file.string(),
                       record.at("format").dump(), kRunFormat);
    }
    return RunRecord{record.at("job"), record.at("started_from"),
                     record.value("files", std::set<std::string>()), record.value("launch", ""),
                     record.value("id", "")};
  } catch (const json::exception& error) {
    throw InputError("{} cannot be read ({}). Delete it to resume from the checkpoints beside it",
                     file.string(), error.what());
  }
}

std::optional<RunRecord> find_run_record(const fs::path& folder, const Heartbeat& heartbeat) {
  if (auto record = read_run_record(folder)) return record;
  // Checkpoints that were copied here on their own record their job too.
  for (const std::int64_t step : list_checkpoints(folder)) {
    const auto read = read_checkpoint(checkpoint_folder(folder, step), heartbeat);
    if (const auto* checkpoint = std::get_if<Checkpoint>(&read))
      return RunRecord{checkpoint->identity};
  }
  return std::nullopt;
}

void write_run_record(const fs::path& folder, const RunRecord& record) {
  const json values = {
      {"format", kRunFormat},  {"job", record.identity},  {"started_from", record.started_from},
      {"files", record.files}, {"launch", record.launch}, {"id", record.id}};
  write_atomically(folder / kRunFile,
                   values.dump(2, ' ', false, json::error_handler_t::replace) + "\n");
}

bool is_finished(const fs::path& folder) { return finished_step(folder).has_value(); }

std::optional<std::int64_t> finished_step(const fs::path& folder) {
  // An adapter is a result even where the merged model was deleted to make room.
  if (!holds_model(folder) || !fs::exists(folder / kSummaryFile)) return std::nullopt;
  const json summary =
      json::parse(read_file(folder / kSummaryFile), nullptr, /*allow_exceptions=*/false);
  if (!summary.contains("status") || summary["status"] != "finished") return std::nullopt;
  const json steps = summary.value("steps", json());
  return steps.is_number_integer() ? steps.get<std::int64_t>() : 0;
}

Start choose_start(const fs::path& folder, const RunRecord& record, const Identity& job,
                   const OutputSettings& output) {
  const bool resumes = record.resumes_with(output);
  if (differing_keys(record.identity, job).empty()) {
    if (!is_finished(folder)) return resumes ? Start::kOwnCheckpoint : Start::kAfresh;
    const bool again = output.overwrite_output_dir && !(asks_to_resume(output) && resumes);
    return again ? Start::kAfresh : Start::kFinished;
  }
  if (asks_to_resume(output) && extends(record.identity, job))
    return output.resume_requested ? Start::kOwnCheckpoint : Start::kAfresh;
  // A checkpoint in the folder is judged by its own job, which may be shorter than the folder's.
  std::error_code missing;
  if (!output.resume_from_checkpoint.empty() &&
      fs::equivalent(output.resume_from_checkpoint / "..", folder, missing))
    return Start::kAfresh;
  return output.overwrite_output_dir && !output.resume_requested ? Start::kAfresh : Start::kRefused;
}

}  // namespace lockstep

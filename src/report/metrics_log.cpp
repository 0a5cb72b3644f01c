#include "lockstep/report/metrics_log.h"

#include <fmt/format.h>
#include <unistd.h>

#include <ctime>
#include <nlohmann/json.hpp>
#include <sstream>

#include "tensorboard.h"

namespace lockstep {
namespace {

/// Drops the rows beyond `start`, and a last row that a crash cut off.
AppendLog rewind(const fs::path& file, LogPosition start) {
  if (!fs::exists(file)) return AppendLog(file);
  std::istringstream lines(read_file(file));
  std::string kept;
  for (std::string line; std::getline(lines, line);) {
    const auto row = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!row.contains("step") || row["step"] > start.step) continue;
    if (row["step"] == start.step && row.contains("eval_loss") && !start.evaluated) continue;
    kept += line + "\n";
  }
  write_atomically(file, kept);
  return AppendLog(file);
}

}  // namespace

MetricsLog::MetricsLog(const fs::path& file, const std::optional<fs::path>& events_folder,
                       LogPosition start)
    : rows_(rewind(file, start)) {
  if (!events_folder) return;
  fs::create_directories(*events_folder);
  events_.emplace(*events_folder / fmt::format("events.out.tfevents.{}.lockstep.{}",
                                               std::time(nullptr), ::getpid()));
  events_->append(tensorboard::file_start());
  events_->append(tensorboard::restart(start.step == 0 && !start.evaluated ? 0 : start.step + 1));
}

void MetricsLog::add_training(std::int64_t step, const Figures& figures) {
  add(step, figures, "", "train/");
}

void MetricsLog::add_evaluation(std::int64_t step, const Figures& figures) {
  add(step, figures, "eval_", "eval/");
}

void MetricsLog::add(std::int64_t step, const Figures& figures, const std::string& key_prefix,
                     const std::string& tag_prefix) {
  nlohmann::ordered_json row = {{"step", step}};
  Figures tagged;
  for (const auto& [name, value] : figures) {
    if (name.ends_with("_seen")) {
      row[name] = static_cast<std::int64_t>(value);
    } else {
      row[key_prefix + name] = value;
    }
    tagged.emplace_back(tag_prefix + name, value);
  }
  rows_.append(row.dump() + "\n");
  if (events_) events_->append(tensorboard::scalars(step, tagged));
}

}  // namespace lockstep

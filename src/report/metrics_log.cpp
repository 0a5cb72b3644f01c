#include "lockstep/report/metrics_log.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <ctime>
#include <nlohmann/json.hpp>
#include <sstream>

#include "lockstep/base/error.h"
#include "tensorboard.h"

namespace lockstep {
namespace {

/// Drops the rows beyond `start`, and a last row that a crash truncated. The rows that an
/// evaluation wrote are those with `evaluation_key`.
void drop_lost_rows(const fs::path& file, LogPosition start, const char* evaluation_key) {
  std::istringstream lines(read_file(file));
  std::string kept;
  for (std::string line; std::getline(lines, line);) {
    const auto row = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!row.contains("step") || row["step"] > start.step) continue;
    if (row["step"] == start.step && row.contains(evaluation_key) && !start.evaluated) continue;
    kept += line + "\n";
  }
  write_atomically(file, kept);
}

AppendLog rewind(const fs::path& file, LogPosition start) {
  if (fs::exists(file)) drop_lost_rows(file, start, "eval_loss");
  return AppendLog(file);
}

/// The user may have a data set named samples.jsonl, which must not be truncated or appended to.
bool holds_own_samples(const fs::path& file) {
  constexpr std::string_view kRowStart = R"({"step":)";
  return fs::is_regular_file(file) &&
         kRowStart.starts_with(MappedFile(file).text().substr(0, kRowStart.size()));
}

}  // namespace

MetricsLog::MetricsLog(const fs::path& file, const std::optional<fs::path>& events_folder,
                       LogPosition start)
    : rows_(rewind(file, start)), samples_file_(file.parent_path() / kSamplesFile) {
  if (holds_own_samples(samples_file_)) {
    drop_lost_rows(samples_file_, start, "text");
    if (fs::is_empty(samples_file_)) fs::remove(samples_file_);
  }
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

void MetricsLog::add_sample(std::int64_t step, const std::string& prompt, const std::string& text) {
  try {
    if (!samples_) {
      if (fs::exists(samples_file_) && !holds_own_samples(samples_file_))
        throw Error("{} exists and was not written by Lockstep", samples_file_.string());
      samples_.emplace(samples_file_);
    }
  } catch (const Error& error) {
    spdlog::warn("{}; the report will lack a sample of step {}", error.what(), step);
    return;
  }
  // Generated text may end in the middle of a character.
  const nlohmann::ordered_json row = {{"step", step}, {"prompt", prompt}, {"text", text}};
  samples_->append(row.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
}

void MetricsLog::sync() {
  rows_.sync();
  if (samples_) samples_->sync();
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

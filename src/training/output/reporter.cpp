#include "lockstep/training/reporter.h"

#include <spdlog/spdlog.h>

#include <chrono>
#include <cmath>
#include <nlohmann/json.hpp>

#include "lockstep/job/command_line.h"
#include "lockstep/report/console.h"
#include "lockstep/training/run_folder.h"

namespace lockstep {
namespace {

constexpr int kSummaryFormat = 1;

double unix_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

nlohmann::ordered_json confusion_json(const Confusion& confusion) {
  nlohmann::ordered_json counts = nlohmann::ordered_json::object();
  for (std::size_t actual = 0; actual < confusion.counts.size(); ++actual) {
    for (const auto& [predicted, count] : confusion.counts[actual])
      counts[confusion.classes[actual]][confusion.classes[predicted]] = count;
  }
  return {{"data", confusion.data}, {"classes", confusion.classes}, {"counts", counts}};
}

}  // namespace

Reporter::Reporter(const Rank& rank, const Job& job, const Plan& plan)
    : rank_(&rank),
      plan_(&plan),
      report_{.title = plan.output_dir.string(),
              .status = "running",
              .total_steps = plan.schedule.steps(),
              .metric = plan.metric,
              .plan = plan.description,
              .job_yaml = to_yaml(job)},
      first_step_unix_time_(unix_time()) {
  for (std::string& place : rank.describe_ranks()) report_.ranks.push_back({std::move(place)});
}

void Reporter::update(const Progress& progress, const PhaseSeconds& spent) {
  World& world = rank_->world();
  for (RankTime& time : report_.ranks) time.seconds.clear();
  for (std::size_t phase = 0; phase < spent.size(); ++phase) {
    const std::vector<double> seconds = world.all_gather(spent[phase]);
    for (std::size_t rank = 0; rank < seconds.size(); ++rank)
      report_.ranks[rank].seconds.emplace_back(kPhaseNames[phase], seconds[rank]);
  }
  if (!world.is_root() || !page_is_due()) return;
  report_.step = progress.step;
  if (progress.best) report_.best_step = progress.best->step;
  report_.warnings = logged_warnings();
  const fs::path& folder = plan_->output_dir;
  try {
    const std::string page = render_report(report_, folder / kMetricsFile, folder / kSamplesFile);
    with_retries(kReportFile, world.heartbeat(),
                 [&] { write_atomically(folder / kReportFile, page); });
  } catch (const std::runtime_error& error) {
    spdlog::warn("{} is not up to date: {}", kReportFile, error.what());
  }
}

// A page costs as much as the whole log, so the gaps between pages have to grow with it.
bool Reporter::page_is_due() {
  constexpr std::int64_t kGrowth = 20;
  constexpr double kLongestGapSeconds = 30;
  ++updates_;
  const bool due = report_.status != "running" ||
                   updates_ - updates_written_ > updates_written_ / kGrowth ||
                   since_page_.seconds() > kLongestGapSeconds;
  if (!due) return false;
  updates_written_ = updates_;
  since_page_.lap();
  return true;
}

void Reporter::finish(const Progress& progress, const PhaseSeconds& spent,
                      const std::optional<Metrics>& final_metrics) {
  report_.status = final_metrics ? "finished" : "stopped";
  if (final_metrics) report_.final_metrics.assign(final_metrics->begin(), final_metrics->end());
  report_.base_metrics = progress.base_scores;
  update(progress, spent);
  write_summary(progress, final_metrics);
}

void Reporter::write_summary(const Progress& progress,
                             const std::optional<Metrics>& final_metrics) const {
  const std::int64_t peak_memory = rank_->peak_memory_bytes();
  if (!rank_->world().is_root()) return;
  using Json = nlohmann::ordered_json;
  Json summary = {
      {"format", kSummaryFormat},
      {"status", report_.status},
      {"steps", progress.step},
      {"stopped_early", final_metrics && progress.step < plan_->schedule.steps()},
      {"skipped_steps", progress.skipped_steps},
      {"ranks", rank_->world().size()},
      {"device", rank_->gpu() != nullptr ? "cuda" : "cpu"},
      {"global_batch_size", plan_->global_batch_size},
      {"examples_seen", progress.examples_seen},
      {"tokens_seen", progress.tokens_seen},
      {"metric_for_best_model", plan_->metric},
      {"best_step", progress.best ? Json(progress.best->step) : Json()},
      {"best_metric", progress.best ? Json(progress.best->metrics.at(plan_->metric)) : Json()},
      {"training_seconds", progress.training_seconds},
      {"tokens_per_second", static_cast<double>(progress.tokens_seen) / progress.training_seconds},
      {"peak_memory_mb", std::ldexp(static_cast<double>(peak_memory), -20)},
      {"weight_checks", progress.weight_checks},
      {"ranks_agreed", progress.weight_checks > 0},
      {"first_step_unix_time", first_step_unix_time_}};
  for (const RankTime& time : report_.ranks) {
    Json& entry = summary["seconds_by_rank"].emplace_back();
    for (const auto& [name, seconds] : time.seconds) entry[name] = seconds;
  }
  for (const auto& [name, value] : final_metrics.value_or(Metrics())) summary[name] = value;
  for (const auto& [name, value] : progress.base_scores) summary["base_" + name] = value;
  if (report_.confusion) summary["confusion_matrix"] = confusion_json(*report_.confusion);
  with_retries(kSummaryFile, rank_->world().heartbeat(),
               [&] { write_atomically(plan_->output_dir / kSummaryFile, summary.dump(2) + "\n"); });
}

}  // namespace lockstep

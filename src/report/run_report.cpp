#include "lockstep/report/run_report.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "curves.h"
#include "final_results.h"
#include "html.h"
#include "lockstep/report/format.h"
#include "page_parts.h"
#include "plot.h"
#include "rank_times.h"

namespace lockstep {
namespace {

constexpr std::string_view kEval = "eval_";

void add_overview(Html& html, const RunReport& report, const Curves& curves) {
  html.add("<header><h1>{}</h1><p><b>{}</b> &middot; step {} of {}", report.title, report.status,
           format_count(report.step), format_count(report.total_steps));
  if (!report.ranks.empty())
    html.add(" &middot; {}", format_count(std::ssize(report.ranks), "rank"));
  if (!report.warnings.empty()) html.add(R"( &middot; <a href="#warnings">has warnings</a>)");
  html.add("</p></header>\n<dl>");
  const auto tile = [&](const std::string& name, const std::string& value) {
    html.add("<div><dt>{}</dt><dd>{}</dd></div>", name, value);
  };
  if (report.best_step) tile("Best step", format_count(*report.best_step));
  const auto metric = curves.find(std::string(kEval) + report.metric);
  if (metric != curves.end() && metric->second.best)
    tile("Best " + metric->first, format_metric(metric->second.best->value));
  for (const auto& [key, name] :
       {std::pair{"loss", "Training loss"}, {"epoch", "Epochs"}, {"tokens_seen", "Tokens seen"}}) {
    if (const auto found = curves.find(key); found != curves.end())
      tile(name, format_metric(found->second.last().value));
  }
  if (const auto mfu = curves.find("mfu"); mfu != curves.end())
    tile("Share of peak FLOP/s", fmt::format("{:.1f}%", 100 * mfu->second.last().value));
  html.add("</dl>\n");
}

void add_plots(Html& html, const RunReport& report, const Curves& curves) {
  Timeline timeline = {static_cast<double>(std::max(report.step, report.best_step.value_or(0))),
                       report.best_step};
  for (const auto& [key, curve] : curves)
    timeline.last_step = std::max(timeline.last_step, curve.last().step);
  const auto add = [&](Plot plot, const std::vector<std::string>& keys) {
    for (const std::string& key : keys) {
      if (const auto found = curves.find(key); found != curves.end())
        plot.lines.push_back({key, &found->second});
    }
    if (!plot.lines.empty()) add_plot(html, plot, timeline);
  };

  html.add(R"(<section id="plots"><h2>Progress</h2><div class="plots">)");
  if (curves.empty()) html.add("<p>No step has been logged yet.</p>");
  add({.title = "Loss", .wide = true}, {"loss", "eval_loss"});
  const std::string selecting = std::string(kEval) + report.metric;
  add({.title = "Validation " + report.metric, .selects_best = true}, {selecting});
  for (const auto& [key, curve] : curves) {
    // A task's figures, such as DPO's rewards, are logged in training too.
    if (!key.starts_with(kEval) && key.find('/') != std::string::npos)
      add({.title = key}, {key, std::string(kEval) + key});
    if (key.starts_with(kEval) && key != selecting && key != "eval_loss" &&
        !curves.contains(key.substr(kEval.size())))
      add({.title = "Validation " + key.substr(kEval.size())}, {key});
  }
  add({.title = "Learning rate", .from_zero = true}, {"learning_rate"});
  add({.title = "Tokens per second", .from_zero = true}, {"tokens_per_second"});
  add({.title = "Share of the GPU's peak FLOP/s (MFU)", .from_zero = true}, {"mfu"});
  add({.title = "Gradient norm"}, {"grad_norm"});
  add({.title = "Loss scale"}, {"loss_scale"});
  html.add("</div></section>\n");
}

/// The first, the last and others evenly between them, so that a long run's page stays small.
std::set<std::int64_t> subsample_steps(const std::set<std::int64_t>& steps) {
  constexpr std::size_t kMaxSteps = 40;
  if (steps.size() <= kMaxSteps) return steps;
  const std::vector<std::int64_t> all(steps.begin(), steps.end());
  std::set<std::int64_t> chosen;
  for (std::size_t i = 0; i < kMaxSteps; ++i)
    chosen.insert(all[i * (all.size() - 1) / (kMaxSteps - 1)]);
  return chosen;
}

template <class Visit>
void for_each_sample(const fs::path& file, Visit visit) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (const auto step = step_of_row(line); step && line.ends_with("\"}")) visit(*step, line);
  }
}

void add_samples(Html& html, const fs::path& file, std::optional<std::int64_t> best_step) {
  std::set<std::int64_t> steps;
  for_each_sample(file, [&](std::int64_t step, const std::string&) { steps.insert(step); });
  const std::set<std::int64_t> chosen = subsample_steps(steps);
  std::map<std::int64_t, std::vector<std::pair<std::string, std::string>>, std::greater<>> shown;
  for_each_sample(file, [&](std::int64_t step, const std::string& line) {
    if (!chosen.contains(step) && step != best_step) return;
    auto row = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (row.is_object() && row["prompt"].is_string() && row["text"].is_string())
      shown[step].emplace_back(row["prompt"].get<std::string>(), row["text"].get<std::string>());
  });
  if (shown.empty()) return;

  html.add(R"(<section id="samples"><h2>Samples</h2><p class="note">The prompt is in bold.)");
  if (chosen.size() < steps.size()) {
    html.add(" These are {} of {}; {} has all.", shown.size(),
             format_count(std::ssize(steps), "evaluation"), kSamplesFile);
  }
  html.add("</p>");
  for (const auto& [step, samples] : shown) {
    const bool is_open = step == best_step || step == shown.begin()->first;
    html.add("<details{}><summary>Step {}{}</summary>", is_open ? " open" : "", format_count(step),
             step == best_step ? " (best)" : "");
    for (const auto& [prompt, text] : samples)
      html.add(R"(<p class="sample" dir="auto"><b>{}</b><span>{}</span></p>)", prompt, text);
    html.add("</details>\n");
  }
  html.add("</section>\n");
}

void add_listing(Html& html, const char* id, const char* heading, const std::string& text) {
  if (!text.empty())
    html.add("<section id=\"{}\"><h2>{}</h2><pre>{}</pre></section>\n", id, heading, text);
}

}  // namespace

std::string render_report(const RunReport& report, const fs::path& metrics_file,
                          const fs::path& samples_file) {
  const Curves curves = read_curves(metrics_file, report.best_step);
  Html html;
  add_page_head(html, report.title);
  html.add("<body>");
  add_overview(html, report, curves);
  add_final_scores(html, report);
  if (report.confusion) add_confusion(html, *report.confusion);
  add_plots(html, report, curves);
  add_rank_times(html, report.ranks);
  add_samples(html, samples_file, report.best_step);
  add_warnings(html, report.warnings);
  add_listing(html, "plan", "Plan", report.plan);
  add_listing(html, "job", "Job", report.job_yaml);
  html.add("</body></html>\n");
  return std::move(html).finish();
}

}  // namespace lockstep

#include <algorithm>
#include <set>

#include "../page_parts.h"
#include "../page_style.h"
#include "../plot.h"
#include "comparison_table.h"

namespace lockstep {
namespace {

constexpr std::string_view kComparisonMark = R"(<body id="lockstep-comparison">)";

/// Once the colours are used up, they come again with dashes.
std::string style_of_run(std::size_t index) {
  return fmt::format("r{}{}", index % kRunColours, (index / kRunColours) % 2 == 1 ? " dashed" : "");
}

void add_comparison_table(Html& html, const Comparison& comparison) {
  html.add(R"(<section id="table"><div class="scroll"><table class="runs"><thead><tr><th></th>)");
  for (std::size_t i = 0; i < comparison.runs.size(); ++i)
    html.add(R"(<th class="{}" dir="auto"><i></i>{}</th>)", style_of_run(i),
             comparison.runs[i].name);
  html.add("</tr></thead>");
  for (const ComparisonSection& section : tabulate(comparison)) {
    html.add(R"(<tbody><tr><th class="section" colspan="{}">{}</th></tr>)",
             comparison.runs.size() + 1, section.title);
    for (const ComparisonRow& row : section.rows) {
      html.add("<tr><th>{}</th>", row.name);
      for (std::size_t i = 0; i < row.cells.size(); ++i)
        html.add(R"(<td dir="auto"{}>{}</td>)", row.best[i] ? " class=best" : "", row.cells[i]);
      html.add("</tr>");
    }
    html.add("</tbody>");
  }
  html.add("</table></div></section>\n");
}

void add_shared_plots(Html& html, const Comparison& comparison) {
  std::vector<Curves> curves;
  Timeline timeline;
  std::set<std::string> other_scores;
  for (const ComparedRun& run : comparison.runs) {
    for (const auto& [key, curve] :
         curves.emplace_back(read_curves(run.metrics_file, std::nullopt))) {
      timeline.last_step = std::max(timeline.last_step, curve.last().step);
      if (key.starts_with("eval_") && key != "eval_loss") other_scores.insert(key);
    }
  }
  const auto add = [&](Plot plot, const std::string& key) {
    for (std::size_t i = 0; i < curves.size(); ++i) {
      if (const auto found = curves[i].find(key); found != curves[i].end())
        plot.lines.push_back({key, &found->second, comparison.runs[i].name, style_of_run(i)});
    }
    if (!plot.lines.empty()) add_plot(html, plot, timeline);
  };
  html.add(R"(<section id="plots"><h2>Progress</h2><div class="plots">)");
  if (timeline.last_step == 0) html.add("<p>No step has been logged yet.</p>");
  add({.title = "Training loss", .wide = true}, "loss");
  add({.title = "Validation loss", .wide = true}, "eval_loss");
  for (const std::string& key : other_scores)
    add({.title = "Validation " + key.substr(key.find('_') + 1)}, key);
  add({.title = "Learning rate", .from_zero = true}, "learning_rate");
  add({.title = "Gradient norm"}, "grad_norm");
  add({.title = "Tokens per second", .from_zero = true}, "tokens_per_second");
  html.add("</div></section>\n");
}

}  // namespace

std::string comparison_page(const Comparison& comparison) {
  const std::string title = fmt::format("{} runs compared", comparison.runs.size());
  Html html;
  add_page_head(html, title);
  html.add(kComparisonMark);
  html.add("<header><h1>{}</h1></header>\n", title);
  add_warnings(html, comparison.warnings);
  add_comparison_table(html, comparison);
  add_shared_plots(html, comparison);
  html.add("</body></html>\n");
  return std::move(html).finish();
}

bool is_comparison_page(std::string_view text) {
  return text.find(kComparisonMark) != std::string_view::npos;
}

}  // namespace lockstep

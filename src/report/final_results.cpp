#include "final_results.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lockstep/report/format.h"

namespace lockstep {
namespace {

void add_comparison(Html& html, const RunReport& report) {
  html.add(R"(<div class="scroll"><table class="compact"><thead><tr><th></th><th>Base model</th>)"
           "<th>Saved model</th><th>Change</th></tr></thead><tbody>");
  for (const auto& [name, value] : report.final_metrics) {
    const auto base = report.base_metrics.find(name);
    if (base == report.base_metrics.end()) continue;
    const double change = value - base->second;
    html.add("<tr><th>{}</th><td>{}</td><td><b>{}</b></td><td>{}</td></tr>", name,
             format_metric(base->second), format_metric(value),
             std::isfinite(change) ? fmt::format("{:+.4f}", change) : "");
  }
  html.add("</tbody></table></div>");
}

std::int64_t count_of(const Confusion& confusion, std::size_t actual, std::size_t predicted) {
  const auto found = confusion.counts[actual].find(predicted);
  return found != confusion.counts[actual].end() ? found->second : 0;
}

/// Of many classes, those that take part in the most errors, in their order.
std::vector<std::size_t> shown_classes(const Confusion& confusion) {
  constexpr std::size_t kMostClasses = 30;
  std::vector<std::int64_t> errors(confusion.classes.size());
  for (std::size_t actual = 0; actual < errors.size(); ++actual) {
    for (const auto& [predicted, count] : confusion.counts[actual]) {
      if (predicted == actual) continue;
      errors[actual] += count;
      errors[predicted] += count;
    }
  }
  std::vector<std::size_t> shown(errors.size());
  std::iota(shown.begin(), shown.end(), 0);
  std::ranges::stable_sort(shown, std::greater(), [&](std::size_t i) { return errors[i]; });
  shown.resize(std::min(shown.size(), kMostClasses));
  std::ranges::sort(shown);
  return shown;
}

void add_confusion_row(Html& html, const Confusion& confusion, std::size_t actual,
                       const std::vector<std::size_t>& shown) {
  std::int64_t total = 0;
  for (const auto& [predicted, count] : confusion.counts[actual]) total += count;
  const auto percent = [&](std::size_t predicted) {
    return 100.0 * static_cast<double>(count_of(confusion, actual, predicted)) /
           static_cast<double>(std::max<std::int64_t>(total, 1));
  };
  html.add(R"(<tr><th dir="auto">{}</th>)", confusion.classes[actual]);
  for (const std::size_t predicted : shown) {
    html.add(
        R"html(<td style="background: color-mix(in srgb, var(--{}) {:.0f}%, transparent)">{}</td>)html",
        predicted == actual ? "best" : "bad", 5 * std::sqrt(percent(predicted)),
        format_count(count_of(confusion, actual, predicted)));
  }
  html.add("<td>{}</td></tr>", total > 0 ? fmt::format("{:.1f}%", percent(actual)) : "");
}

}  // namespace

void add_final_scores(Html& html, const RunReport& report) {
  if (report.final_metrics.empty()) return;
  html.add(R"(<section id="scores"><h2>The saved model</h2>)");
  if (!report.base_metrics.empty()) add_comparison(html, report);
  html.add("<dl>");
  for (const auto& [name, value] : report.final_metrics) {
    if (!report.base_metrics.contains(name))
      html.add("<div><dt>{}</dt><dd>{}</dd></div>", name, format_metric(value));
  }
  html.add("</dl></section>\n");
}

void add_confusion(Html& html, const Confusion& confusion) {
  const std::vector<std::size_t> shown = shown_classes(confusion);
  html.add(R"(<section id="confusion"><h2>Confusion matrix</h2><p class="note">On the {} data. )"
           "A row is an actual class, and a column the predicted one.",
           confusion.data);
  if (shown.size() < confusion.classes.size()) {
    html.add(" These are the {} of {} classes with the most errors; summary.json has all.",
             shown.size(), confusion.classes.size());
  }
  html.add(R"(</p><div class="scroll"><table class="compact"><thead><tr><th></th>)");
  for (const std::size_t i : shown) html.add(R"(<th dir="auto">{}</th>)", confusion.classes[i]);
  html.add("<th>Recall</th></tr></thead><tbody>");
  for (const std::size_t actual : shown) add_confusion_row(html, confusion, actual, shown);
  html.add("</tbody></table></div></section>\n");
}

}  // namespace lockstep

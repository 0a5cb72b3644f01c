#include "comparison_table.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "../html.h"
#include "lockstep/report/format.h"

namespace lockstep {
namespace {

using Numbers = std::map<std::string, double> ComparedRun::*;

std::string format_total(const std::string& name, double value) {
  if (!std::isfinite(value)) return format_metric(value);
  if (name == "training_seconds") return format_duration(value);
  return format_metric(std::round(value));
}

void mark_best(ComparisonRow& row, const std::vector<double>& values) {
  // Whether more is better is not clear for a task's own figures, such as DPO's rewards.
  if (row.name.find('/') != std::string::npos) return;
  const double sign = row.name.ends_with("loss") || row.name.ends_with("perplexity") ? -1 : 1;
  std::set<double> distinct;
  for (const double value : values) {
    if (!std::isnan(value)) distinct.insert(sign * value);
  }
  for (std::size_t i = 0; i < values.size() && distinct.size() > 1; ++i)
    row.best[i] = sign * values[i] == *distinct.rbegin();
}

std::vector<ComparisonRow> rows_of(const Comparison& comparison, Numbers numbers) {
  const std::vector<ComparedRun>& runs = comparison.runs;
  const bool are_scores = numbers == &ComparedRun::scores;
  std::set<std::string> names;
  for (const ComparedRun& run : runs) {
    for (const auto& [name, value] : run.*numbers) names.insert(name);
  }
  std::vector<ComparisonRow> rows;
  for (const std::string& name : names) {
    ComparisonRow row{name, std::vector<std::string>(runs.size(), "-"),
                      std::vector<bool>(runs.size())};
    std::vector<double> values(runs.size(), NAN);
    for (std::size_t i = 0; i < runs.size(); ++i) {
      if (!(runs[i].*numbers).contains(name)) continue;
      values[i] = (runs[i].*numbers).at(name);
      row.cells[i] = are_scores ? format_metric(values[i]) : format_total(name, values[i]);
    }
    if (are_scores && comparison.are_comparable) mark_best(row, values);
    rows.push_back(std::move(row));
  }
  return rows;
}

template <class Cell>
ComparisonRow text_row(std::string name, const std::vector<ComparedRun>& runs, const Cell& cell) {
  ComparisonRow row{std::move(name), std::vector<std::string>(runs.size()),
                    std::vector<bool>(runs.size())};
  std::ranges::transform(runs, row.cells.begin(), cell);
  return row;
}

}  // namespace

std::vector<ComparisonSection> tabulate(const Comparison& comparison) {
  const std::vector<ComparedRun>& runs = comparison.runs;
  ComparisonSection keys{runs.at(0).keys.empty() ? "No keys differ" : "Keys that differ"};
  for (const auto& entry : runs[0].keys) {
    keys.rows.push_back(text_row(entry.first, runs, [&](const ComparedRun& run) {
      return run.keys.at(entry.first).empty() ? "unset" : run.keys.at(entry.first);
    }));
  }
  ComparisonSection scores{"Scores", rows_of(comparison, &ComparedRun::scores)};
  if (scores.rows.empty()) scores.title = "No run has scores";
  ComparisonSection totals{"Runs", rows_of(comparison, &ComparedRun::totals)};
  totals.rows.insert(totals.rows.begin(), text_row("status", runs, &ComparedRun::status));
  return {std::move(keys), std::move(scores), std::move(totals)};
}

}  // namespace lockstep

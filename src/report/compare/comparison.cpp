#include "lockstep/report/detail/comparison.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "../curves.h"
#include "comparison_table.h"
#include "lockstep/base/error.h"
#include "lockstep/report/detail/saved_scores.h"

namespace lockstep {
namespace {

bool starts_character(unsigned char c) { return (c & 0xC0U) != 0x80U; }

/// Users' text must not steer the terminal, or stretch the table beyond it. Paths and lists mostly
/// differ at their ends, so the middle goes.
std::string terminal_cell(const std::string& text) {
  constexpr std::size_t kHeadBytes = 15;
  constexpr std::size_t kTailBytes = 42;
  const bool is_plain =
      std::ranges::none_of(text, [](unsigned char c) { return c < ' ' || c == 0x7f; });
  std::string shown = is_plain ? text : fmt::format("{:?}", text);
  if (shown.size() <= kHeadBytes + kTailBytes + 3) return shown;
  const auto cut = std::find_if(shown.begin() + kHeadBytes, shown.end(), starts_character);
  const auto tail =
      std::find_if(std::max(cut, shown.end() - kTailBytes), shown.end(), starts_character);
  return shown.replace(cut, tail, "...");
}

std::size_t columns_of(const std::string& text) {
  return std::ranges::count_if(text, starts_character);
}

}  // namespace

void read_results(ComparedRun& run, const fs::path& summary_file) try {
  const auto summary = fs::exists(summary_file) ? nlohmann::json::parse(read_file(summary_file))
                                                : nlohmann::json::object();
  run.status = summary.value("status", "unfinished");
  if (run.status != "finished") {
    for (const auto& [name, curve] : read_curves(run.metrics_file, std::nullopt)) {
      if (name.starts_with("eval_")) run.scores[name] = curve.last().value;
      run.totals["steps"] = std::max(run.totals["steps"], curve.last().step);
    }
  }
  for (const auto& [name, value] : summary.items()) {
    if (is_saved_score(name)) run.scores[name] = value.is_null() ? NAN : value.get<double>();
  }
  for (const char* name : {"steps", "best_step", "ranks", "tokens_seen", "tokens_per_second",
                           "training_seconds", "peak_memory_mb"}) {
    if (summary.contains(name) && !summary[name].is_null()) run.totals[name] = summary[name];
  }
} catch (const nlohmann::json::exception& error) {
  throw InputError("{} cannot be read ({})", summary_file.string(), error.what());
}

std::string comparison_text(const Comparison& comparison) {
  std::vector<std::vector<std::string>> lines = {{""}};
  for (const ComparedRun& run : comparison.runs) lines[0].push_back(terminal_cell(run.name));
  for (const ComparisonSection& section : tabulate(comparison)) {
    lines.push_back({section.title});
    for (const ComparisonRow& row : section.rows) {
      lines.push_back({"  " + terminal_cell(row.name)});
      for (std::size_t i = 0; i < row.cells.size(); ++i)
        lines.back().push_back(terminal_cell(row.cells[i]) + (row.best[i] ? " (best)" : ""));
    }
  }
  std::vector<std::size_t> widths(lines[0].size());
  for (const auto& cells : lines) {
    for (std::size_t i = 0; i < cells.size(); ++i)
      widths[i] = std::max(widths[i], columns_of(cells[i]));
  }
  std::string text;
  for (const auto& cells : lines) {
    for (std::size_t i = 0; i + 1 < cells.size(); ++i)
      text += fmt::format("{:{}}   ", cells[i], widths[i]);
    text += cells.back() + "\n";
  }
  text.pop_back();
  return text;
}

std::string comparison_json(const Comparison& comparison, const fs::path& page) {
  using Json = nlohmann::ordered_json;
  Json runs = Json::array();
  for (const ComparedRun& run : comparison.runs) {
    Json& entry = runs.emplace_back(Json{{"name", run.name},
                                         {"folder", run.folder.string()},
                                         {"status", run.status},
                                         {"keys", run.keys},
                                         {"scores", run.scores}});
    for (const auto& [name, value] : run.totals) {
      const bool is_whole = std::abs(value) < 1e15 && value == std::floor(value);
      entry[name] = is_whole ? Json(std::llround(value)) : Json(value);
    }
  }
  const Json all = {{"runs", runs}, {"warnings", comparison.warnings}, {"page", page.string()}};
  return all.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace lockstep

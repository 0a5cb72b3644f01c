#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/base/files.h"

namespace lockstep {

struct ComparedRun {
  std::string name;
  fs::path folder, metrics_file;
  /// "finished", "stopped", or "unfinished" for one that is running or was killed.
  std::string status;
  /// Only those in which the runs differ. An unset one is empty.
  std::map<std::string, std::string> keys;
  /// The saved model's, or until there is one, the last evaluation's.
  std::map<std::string, double> scores;
  /// Such as `steps` and `tokens_per_second`.
  std::map<std::string, double> totals;
};

struct Comparison {
  std::vector<ComparedRun> runs;
  std::vector<std::string> warnings;
  /// Whether the scores measure the same thing, so that one of them is the best.
  bool are_comparable = true;
};

/// Adds the status, the scores and the totals, from the summary or else from the metrics file.
void read_results(ComparedRun& run, const fs::path& summary_file);

std::string comparison_text(const Comparison& comparison);
std::string comparison_json(const Comparison& comparison, const fs::path& page);
/// One self-contained HTML page, with the runs' curves.
std::string comparison_page(const Comparison& comparison);
/// Whether `comparison_page` wrote this.
bool is_comparison_page(std::string_view text);

}  // namespace lockstep

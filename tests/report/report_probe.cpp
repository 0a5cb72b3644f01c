// Simulates a run's logging from one JSON request on stdin, and prints report.html. The request's
// text is Latin-1, a character for each byte, so that it can hold invalid UTF-8.

#include <spdlog/spdlog.h>

#include <cmath>
#include <iostream>
#include <nlohmann/json.hpp>

#include "lockstep/report/console.h"
#include "lockstep/report/run_report.h"

namespace lockstep {
namespace {

using Json = nlohmann::json;

std::string bytes(const Json& text) {
  std::string result;
  unsigned high_bits = 0;
  for (const unsigned char c : text.get<std::string>()) {
    if (c >= 0xc0) {
      high_bits = (c & 3U) << 6U;
    } else {
      result += static_cast<char>(c < 0x80 ? c : high_bits | (c & 0x3fU));
    }
  }
  return result;
}

Figures figures(const Json& pairs) {
  Figures result;
  for (const Json& pair : pairs)
    result.emplace_back(bytes(pair[0]), pair[1].is_null() ? NAN : pair[1].get<double>());
  return result;
}

std::string answer(Json& request, const fs::path& folder) {
  const fs::path metrics = folder / "metrics.jsonl";
  for (const Json& warning : request["warnings"]) spdlog::warn("{}", bytes(warning));
  spdlog::info("This is no warning");
  if (const Json& start = request["start"]; !start.is_null()) {
    MetricsLog log(metrics, std::nullopt, {start[0], start[1]});
    for (const Json& row : request["training"]) log.add_training(row[0], figures(row[1]));
    for (const Json& row : request["evaluations"]) log.add_evaluation(row[0], figures(row[1]));
    for (const Json& row : request["samples"]) log.add_sample(row[0], bytes(row[1]), bytes(row[2]));
    log.sync();
  }
  RunReport report = {.title = bytes(request["title"]),
                      .status = bytes(request["status"]),
                      .step = request["step"],
                      .total_steps = request["total_steps"],
                      .metric = bytes(request["metric"]),
                      .final_metrics = figures(request["final_metrics"]),
                      .warnings = logged_warnings(),
                      .plan = bytes(request["plan"]),
                      .job_yaml = bytes(request["job_yaml"])};
  if (!request["best_step"].is_null()) report.best_step = request["best_step"].get<std::int64_t>();
  for (const Json& rank : request["ranks"])
    report.ranks.push_back({bytes(rank[0]), figures(rank[1])});
  return render_report(report, metrics, folder / kSamplesFile);
}

}  // namespace
}  // namespace lockstep

int main() try {
  lockstep::start_logging();
  auto request = nlohmann::json::parse(std::cin);
  std::cout << lockstep::answer(request, std::filesystem::current_path());
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

#include <lockstep/report/format.h>
#include <lockstep/report/run_report.h>

#include <nlohmann/json.hpp>

#include "support/folder.h"

namespace compat {
namespace {

TEST(Report, FormatsFiguresAsItsHeaderShows) {
  EXPECT_EQ(format_count(1234567), "1,234,567");
  EXPECT_EQ(format_count(1, "rank"), "1 rank");
  EXPECT_EQ(format_count(1024, "rank"), "1,024 ranks");
  EXPECT_EQ(format_bytes(512 << 20), "512 MB");
  EXPECT_EQ(format_duration(185), "3m 05s");
}

TEST(Report, AResumedLogDropsTheRowsOfLostWork) {
  const Folder folder;
  const fs::path file = folder.path() / "metrics.jsonl";
  {
    MetricsLog log(file, std::nullopt, {});
    log.add_training(1, {{"loss", 2.5}});
    log.add_training(2, {{"loss", 9}});
    log.sync();
  }
  MetricsLog log(file, std::nullopt, {1, false});
  log.add_evaluation(1, {{"loss", 1.5}});
  log.sync();

  std::ifstream rows(file);
  nlohmann::json first;
  nlohmann::json second;
  rows >> first >> second;
  EXPECT_EQ(first.value("loss", 0.0), 2.5);
  EXPECT_EQ(second.value("step", 0), 1);
  EXPECT_EQ(second.value("eval_loss", 0.0), 1.5);
  const std::string page =
      render_report({"cats and dogs", "running", 1, 2, "loss"}, file, folder.path() / kSamplesFile);
  EXPECT_NE(page.find("cats and dogs"), std::string::npos);
}

}  // namespace
}  // namespace compat

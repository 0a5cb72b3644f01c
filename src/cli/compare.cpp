#include <spdlog/spdlog.h>

#include "commands.h"
#include "lockstep/base/error.h"
#include "lockstep/training/detail/compare_runs.h"

namespace lockstep {
namespace {

/// An earlier comparison is replaced, but no other file.
fs::path place_for_page(const fs::path& folder) {
  fs::path page = folder / "compare.html";
  for (int i = 2;
       fs::exists(page) && !(fs::is_regular_file(page) && is_comparison_page(read_file(page))); ++i)
    page = folder / fmt::format("compare-{}.html", i);
  return page;
}

}  // namespace

int run_compare(const World& world, const CommandLine& invocation) {
  if (!world.is_root()) return kExitDone;
  const Comparison comparison = compare_runs(invocation.runs);
  for (const std::string& warning : comparison.warnings) spdlog::warn(warning);
  const std::string& given = invocation.job.output.output_dir;
  const fs::path page = place_for_page(given.empty() ? "." : given);
  print_result(world, invocation.job.plan.as_json ? comparison_json(comparison, page)
                                                  : comparison_text(comparison));
  try {
    fs::create_directories(page.parent_path());
    write_atomically(page, comparison_page(comparison));
  } catch (const std::runtime_error& error) {
    throw InputError("the page is not written: {}. --output_dir names another folder for it",
                     error.what());
  }
  spdlog::info("The runs' curves are in {}", page.string());
  return kExitDone;
}

}  // namespace lockstep

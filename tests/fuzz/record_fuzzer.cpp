// Reads the files as a run's records. The preamble is a checkpoint's, which gets the checksum that
// it would need.

#include "fuzz_input.h"
#include "lockstep/base/hash.h"
#include "lockstep/job/command_line.h"
#include "lockstep/report/detail/comparison.h"
#include "training/checkpoint/checkpoint_record.h"
#include "training/output/run_record.h"

namespace lockstep::testing {
namespace {

void compare_with_job(const Identity& stored) {
  static const Identity job{
      .keys = result_keys(Job()), .data = {{"train_file", "a"}}, .examples = 9};
  differing_keys(stored, job);
  differing_data(stored, job);
  extends(stored, job);
}

void read_records(const FuzzInput& input) {
  const std::string checksum = Hasher().add(std::as_bytes(std::span(input.preamble))).hex();
  const std::string text =
      fmt::format("{},\n  \"checksum\": \"{}\"\n}}\n", input.preamble, checksum);
  const fs::path folder = input.folder.write(kRecordFile, text).parent_path();
  const auto read = read_checkpoint_record(folder);
  if (const auto* checkpoint = std::get_if<Checkpoint>(&read)) {
    compare_with_job(checkpoint->identity);
    checkpoint_record(*checkpoint);
  }
  if (const std::optional<RunRecord> record = read_run_record(folder))
    compare_with_job(record->identity);
  ComparedRun run{.name = "a", .metrics_file = folder / "metrics.jsonl"};
  read_results(run, folder / "summary.json");
  const Comparison comparison{{run, ComparedRun()}};
  comparison_text(comparison);
  comparison_json(comparison, "");
  comparison_page(comparison);
}

}  // namespace
}  // namespace lockstep::testing

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return lockstep::testing::fuzz(data, size, lockstep::testing::read_records);
}

#include "outputs.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>

#include "checkpoint_record.h"
#include "lockstep/training/run_folder.h"
#include "run_record.h"

namespace lockstep {
namespace {

/// A run writes these, or a loader would take them for a part of its model. The summary is first,
/// so that a folder which is half cleared does not pass for finished.
constexpr std::array kInTheWay = {kSummaryFile,
                                  kWeightsFile,
                                  kAdapterFile,
                                  kAdapterConfigFile,
                                  kMetricsFile,
                                  kReportFile,
                                  kJobFile,
                                  "model.safetensors.index.json",
                                  "pytorch_model.bin",
                                  "adapter_config.json",
                                  "config.json",
                                  "generation_config.json",
                                  "config_sentence_transformers.json",
                                  "tokenizer.json",
                                  "tokenizer_config.json",
                                  "special_tokens_map.json",
                                  "chat_template.jinja",
                                  "added_tokens.json",
                                  "vocab.json",
                                  "merges.txt",
                                  "vocab.txt"};

/// The rest of another model, which has to move with its config to stay loadable.
void add_companions(const fs::path& folder, std::vector<std::string>& names) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    const bool is_shard = (name.starts_with("model-0") && name.ends_with(".safetensors")) ||
                          (name.starts_with("pytorch_model-0") && name.ends_with(".bin"));
    if (is_shard || name.starts_with("adapter_model.") || name == "pytorch_model.bin.index.json" ||
        name == "tokenizer.model") {
      names.push_back(name);
    }
  }
}

void set_aside(const fs::path& folder, const std::vector<std::string>& names) {
  if (names.empty()) return;
  fs::path aside = folder / "replaced";
  for (int i = 2; fs::exists(aside); ++i) aside = folder / fmt::format("replaced-{}", i);
  for (const std::string& name : names) {
    fs::create_directories((aside / name).parent_path());
    rename_durably(folder / name, aside / name);
  }
  spdlog::warn("these were in the way, and no run wrote them, so they are now in {}: {}",
               aside.string(), fmt::join(names, ", "));
}

void remove_events(const fs::path& folder) {
  if (!fs::is_directory(folder)) return;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with("events.out.tfevents.") && name.find(".lockstep.") != std::string::npos)
      fs::remove(entry.path());
  }
}

}  // namespace

bool holds_outputs(const fs::path& folder) {
  return !list_checkpoints(folder).empty() || std::ranges::any_of(kInTheWay, [&](const char* name) {
    return fs::exists(folder / name);
  });
}

bool is_foreign_checkpoint(const fs::path& checkpoint) {
  return !fs::exists(checkpoint / kRecordFile) && !fs::exists(checkpoint / kOptimizerFile);
}

void clear_outputs(const fs::path& folder) {
  const std::optional<RunRecord> record = read_run_record(folder);
  std::vector<std::string> foreign;
  for (const std::string name : kInTheWay) {
    if (record && record->files.contains(name)) {
      fs::remove(folder / name);
    } else if (fs::exists(folder / name)) {
      foreign.push_back(name);
    }
  }
  if (!foreign.empty()) add_companions(folder, foreign);
  for (const std::int64_t step : list_checkpoints(folder)) {
    const fs::path checkpoint = checkpoint_folder(folder, step);
    if (is_foreign_checkpoint(checkpoint)) foreign.push_back(checkpoint.filename().string());
  }
  set_aside(folder, foreign);
  std::error_code not_empty;
  if (fs::is_directory(fs::symlink_status(folder / kAdapterFolder)))
    fs::remove(folder / kAdapterFolder, not_empty);
  remove_events(folder / kEventsFolder);
}

}  // namespace lockstep

#include "outputs.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "../checkpoint/checkpoint_record.h"
#include "lockstep/base/detail/sentencepiece_files.h"
#include "lockstep/base/error.h"
#include "lockstep/hub/weights.h"
#include "lockstep/training/detail/model_card.h"
#include "lockstep/training/detail/saved_form.h"
#include "lockstep/training/run_folder.h"
#include "run_record.h"

namespace lockstep {
namespace {

/// The files there that a run writes, or that transformers would load as part of its model.
std::set<std::string> conflicting_files(const fs::path& folder) {
  std::set<std::string> names = {kSummaryFile,
                                 kWeightsFile,
                                 kAdapterFile,
                                 kAdapterConfigFile,
                                 kMetricsFile,
                                 kReportFile,
                                 kJobFile,
                                 kWeightsIndexFile,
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
  names.insert(kSentencePieceFiles.begin(), kSentencePieceFiles.end());
  std::erase_if(names, [&](const std::string& name) { return !fs::exists(folder / name); });
  return names;
}

/// Adds a foreign model's other files, which have to move with its config for it to stay loadable.
void add_other_model_files(const fs::path& folder, std::set<std::string>& names) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    const bool is_shard = (name.starts_with("model-0") && name.ends_with(".safetensors")) ||
                          (name.starts_with("pytorch_model-0") && name.ends_with(".bin"));
    if (is_shard || name.starts_with("adapter_model.") || name == "pytorch_model.bin.index.json") {
      names.insert(name);
    }
  }
}

/// The names in run.json, which anybody may have edited, that stay inside the folder.
std::set<std::string> own_files(const fs::path& folder) {
  const std::optional<RunRecord> record = read_run_record(folder);
  std::set<std::string> names = record ? record->files : std::set<std::string>();
  std::erase_if(names, [](const std::string& name) {
    return name.empty() || name.starts_with('/') || name.find("..") != std::string::npos;
  });
  if (record) names.merge(own_shard_files(folder));
  return names;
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
  return !list_checkpoints(folder).empty() || !conflicting_files(folder).empty();
}

bool is_foreign_checkpoint(const fs::path& checkpoint) {
  return !fs::exists(checkpoint / kRecordFile) && !fs::exists(checkpoint / kOptimizerFile);
}

void move_to_replaced(const fs::path& folder, const std::set<std::string>& names,
                      std::string_view what) {
  if (names.empty()) return;
  fs::path aside = folder / "replaced";
  for (int i = 2; fs::exists(aside); ++i) aside = folder / fmt::format("replaced-{}", i);
  for (const std::string& name : names) {
    fs::create_directories((aside / name).parent_path());
    rename_durably(folder / name, aside / name);
  }
  spdlog::warn("moved {} into {}: {}", what, aside.string(), fmt::join(names, ", "));
}

void clear_outputs(const fs::path& folder, bool keep) {
  std::set<std::string> moved;
  const std::set<std::string> own = own_files(folder);
  // The summary goes first, so that a half-cleared folder does not look finished.
  if (!keep && own.contains(kSummaryFile)) fs::remove(folder / kSummaryFile);
  for (const std::string& name : own) {
    if (!keep) fs::remove(folder / name);
    if (fs::exists(folder / name)) moved.insert(name);
  }
  moved.merge(conflicting_files(folder));
  if (keep) moved.merge(unedited_cards(folder));
  if (!moved.empty()) add_other_model_files(folder, moved);
  for (const std::int64_t step : list_checkpoints(folder)) {
    const fs::path checkpoint = checkpoint_folder(folder, step);
    if (keep || is_foreign_checkpoint(checkpoint)) moved.insert(checkpoint.filename().string());
  }
  move_to_replaced(folder, moved,
                   keep ? "the earlier run's files" : "files that Lockstep did not write");
  std::error_code not_empty;
  if (fs::is_directory(fs::symlink_status(folder / kAdapterFolder)))
    fs::remove(folder / kAdapterFolder, not_empty);
  remove_events(folder / kEventsFolder);
}

// Not by checksum: users may convert the weights or edit the config.
std::string find_model_damage(const fs::path& folder) {
  try {
    if (fs::exists(folder / kAdapterFile)) Weights::open_safetensors(folder / kAdapterFile);
    if (!holds_weights(folder)) return "";
    Weights::open_folder(folder);
    for (const char* name : {"config.json", "tokenizer.json", "tokenizer_config.json"}) {
      if (!nlohmann::json::accept(read_file(folder / name)))
        return fmt::format("{} is not valid JSON", (folder / name).string());
    }
    return "";
  } catch (const InputError& error) {
    return error.what();
  }
}

}  // namespace lockstep

#include "lockstep/training/checkpoint.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <thread>

#include "checkpoint_record.h"
#include "durable_files.h"
#include "lockstep/base/error.h"
#include "lockstep/base/pieces.h"

namespace lockstep {
namespace {

constexpr std::string_view kFolderPrefix = "checkpoint-";

/// On NFS, a file that somebody has open cannot be deleted. That is no reason to end a run.
void remove_if_possible(const fs::path& path) {
  std::error_code failure;
  fs::remove_all(path, failure);
  if (failure)
    spdlog::warn("cannot delete {}: {}; it is no longer needed", path.string(), failure.message());
}

Payload text_payload(std::string_view text) {
  return [text](const auto& sink) { sink(std::as_bytes(std::span(text))); };
}

}  // namespace

fs::path checkpoint_folder(const fs::path& output_dir, std::int64_t step) {
  return output_dir / fmt::format("{}{}", kFolderPrefix, step);
}

std::vector<std::int64_t> list_checkpoints(const fs::path& output_dir) {
  std::vector<std::int64_t> steps;
  if (!fs::is_directory(output_dir)) return steps;
  for (const fs::directory_entry& entry : fs::directory_iterator(output_dir)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with(kFolderPrefix)) continue;
    std::int64_t step = 0;
    std::from_chars(name.data() + kFolderPrefix.size(), name.data() + name.size(), step);
    // A user's own "checkpoint-100-keep" must not be rotated out.
    if (entry.path() == checkpoint_folder(output_dir, step)) steps.push_back(step);
  }
  std::ranges::sort(steps, std::greater());
  return steps;
}

void write_checkpoint(Checkpoint& checkpoint, const ModelFiles& model, const Payload& optimizer,
                      const Heartbeat& heartbeat) {
  const TemporaryPath temporary(checkpoint.folder);
  fs::create_directory(temporary.path());
  if (model.adapter) fs::create_directory(temporary.path() / kAdapterFolder);
  const auto write = [&](const std::string& name, const Payload& payload) {
    checkpoint.checksums[name] = write_synced(temporary.path() / name, payload, heartbeat);
  };
  for (const auto& [name, content] : model.small) write(name, text_payload(content));
  if (model.weights) write(kWeightsFile, model.weights);
  if (model.adapter) {
    write(kAdapterFile, model.adapter);
    sync_directory(temporary.path() / kAdapterFolder);
  }
  write(kOptimizerFile, optimizer);
  write_synced(temporary.path() / kRecordFile, text_payload(checkpoint_record(checkpoint)),
               heartbeat);
  sync_directory(temporary.path());
  if (model.before_renaming) model.before_renaming();
  // Only a run that went back to an earlier checkpoint, or a second try, finds one here.
  if (fs::exists(checkpoint.folder)) discard_checkpoint(checkpoint.folder);
  rename_durably(temporary.path(), checkpoint.folder);
}

void update_checkpoint(const Checkpoint& checkpoint) {
  write_atomically(checkpoint.folder / kRecordFile, checkpoint_record(checkpoint));
}

void rotate_checkpoints(const fs::path& output_dir, std::int64_t limit, const Progress& progress) {
  if (limit <= 0) return;
  std::vector<std::int64_t> others = list_checkpoints(output_dir);
  std::erase_if(others, [&](std::int64_t step) { return step >= progress.step; });
  const auto older_best =
      static_cast<std::int64_t>(progress.best ? std::erase(others, progress.best->step) : 0);
  for (std::int64_t i = std::max<std::int64_t>(0, limit - 1 - older_best); i < std::ssize(others);
       ++i) {
    discard_checkpoint(checkpoint_folder(output_dir, others[i]));
  }
}

void strip_older_checkpoints(const fs::path& output_dir, std::int64_t step) {
  for (const std::int64_t older : list_checkpoints(output_dir)) {
    const fs::path folder = checkpoint_folder(output_dir, older);
    if (older >= step || !fs::exists(folder / kOptimizerFile)) continue;
    auto read = read_checkpoint_record(folder);
    auto* checkpoint = std::get_if<Checkpoint>(&read);
    if (checkpoint == nullptr) continue;
    // The record first, or a crash would leave what looks like damage.
    if (checkpoint->checksums.erase(kOptimizerFile) > 0) update_checkpoint(*checkpoint);
    remove_if_possible(folder / kOptimizerFile);
  }
}

void discard_checkpoint(const fs::path& folder) {
  const fs::path renamed = hidden(folder, "discarded");
  remove_if_possible(renamed);
  rename_durably(folder, renamed);
  remove_if_possible(renamed);
}

void remove_leftovers(const fs::path& output_dir) {
  for (const fs::directory_entry& entry : fs::directory_iterator(output_dir)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with('.') && (name.ends_with(".partial") || name.ends_with(".discarded")))
      remove_if_possible(entry.path());
  }
}

void publish_small_files(const fs::path& output_dir,
                         const std::map<std::string, std::string>& files,
                         const Heartbeat& heartbeat) {
  for (const auto& [name, content] : files) {
    const fs::path file = output_dir / name;
    if (name.starts_with(fmt::format("{}/", kAdapterFolder)))
      fs::create_directory(file.parent_path());
    if (!fs::exists(file) || read_file(file) != content) write_atomically(file, content);
    heartbeat();
  }
}

Payload file_payload(const fs::path& file) {
  return [file](const auto& sink) {
    const File source = File::open(file);
    for_each_piece(source, source.size(), no_heartbeat, sink);
  };
}

void with_retries(std::string_view what, const Heartbeat& heartbeat,
                  const std::function<void()>& write) {
  constexpr std::chrono::milliseconds kTick(100);
  constexpr std::array kPauseTicks = {1, 10, 30};
  for (std::size_t attempt = 0;; ++attempt) {
    try {
      write();
      return;
    } catch (const std::runtime_error& error) {
      if (attempt == kPauseTicks.size()) {
        throw Error("saving {} failed {} times: {}. Make room or repair the disk", what,
                    attempt + 1, error.what());
      }
      spdlog::warn("saving {} failed: {}; trying again", what, error.what());
    }
    for (int tick = 0; tick < kPauseTicks[attempt]; ++tick) {
      heartbeat();
      std::this_thread::sleep_for(kTick);
    }
  }
}

}  // namespace lockstep

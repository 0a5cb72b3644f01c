#include "lockstep/training/checkpoint.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <thread>

#include "checkpoint_record.h"
#include "lockstep/base/error.h"
#include "lockstep/base/hash.h"
#include "lockstep/base/pieces.h"

namespace lockstep {
namespace {

constexpr std::string_view kFolderPrefix = "checkpoint-";

fs::path hidden(const fs::path& path, std::string_view suffix) {
  return path.parent_path() / fmt::format(".{}.{}", path.filename().string(), suffix);
}

/// A name to write under until the content is whole. What is still there at the end goes, so that a
/// failed save gives its space back.
class Draft {
 public:
  explicit Draft(const fs::path& target) : path_(hidden(target, "partial")) {
    fs::remove_all(path_);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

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

/// Returns the checksum.
std::string write_synced(const fs::path& path, const Payload& payload, const Heartbeat& heartbeat) {
  // One sync of a whole large file could outlast ddp_timeout with no sign of life.
  constexpr std::size_t kSyncEvery = std::size_t{256} << 20U;
  File file = File::create(path);
  Hasher hasher;
  std::size_t unsynced = 0;
  payload([&](std::span<const std::byte> bytes) {
    file.write(bytes);
    hasher.add(bytes);
    unsynced += bytes.size();
    if (unsynced >= kSyncEvery) {
      file.sync();
      unsynced = 0;
    }
    heartbeat();
  });
  file.sync();
  heartbeat();
  return hasher.hex();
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
    // A user's own "checkpoint-100-keep" is not ours to rotate.
    if (entry.path() == checkpoint_folder(output_dir, step)) steps.push_back(step);
  }
  std::ranges::sort(steps, std::greater());
  return steps;
}

void write_checkpoint(Checkpoint& checkpoint, const ModelFiles& model, const Payload& optimizer,
                      const Heartbeat& heartbeat) {
  const Draft draft(checkpoint.folder);
  fs::create_directory(draft.path());
  if (model.adapter) fs::create_directory(draft.path() / kAdapterFolder);
  const auto write = [&](const std::string& name, const Payload& payload) {
    checkpoint.checksums[name] = write_synced(draft.path() / name, payload, heartbeat);
  };
  for (const auto& [name, content] : model.small) write(name, text_payload(content));
  write(kWeightsFile, model.weights);
  if (model.adapter) {
    write(kAdapterFile, model.adapter);
    sync_directory(draft.path() / kAdapterFolder);
  }
  write(kOptimizerFile, optimizer);
  write_synced(draft.path() / kRecordFile, text_payload(checkpoint_record(checkpoint)), heartbeat);
  sync_directory(draft.path());
  // Only a run that went back to an earlier checkpoint, or a second try, finds one here.
  if (fs::exists(checkpoint.folder)) discard_checkpoint(checkpoint.folder);
  rename_durably(draft.path(), checkpoint.folder);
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

void discard_checkpoint(const fs::path& folder) {
  const fs::path doomed = hidden(folder, "discarded");
  remove_if_possible(doomed);
  rename_durably(folder, doomed);
  remove_if_possible(doomed);
}

void remove_leftovers(const fs::path& output_dir) {
  for (const fs::directory_entry& entry : fs::directory_iterator(output_dir)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with('.') && (name.ends_with(".partial") || name.ends_with(".discarded")))
      remove_if_possible(entry.path());
  }
}

void publish_model(const fs::path& output_dir, const ModelFiles& model,
                   const Heartbeat& heartbeat) {
  if (model.adapter) fs::create_directory(output_dir / kAdapterFolder);
  for (const auto& [name, content] : model.small) {
    if (!fs::exists(output_dir / name) || read_file(output_dir / name) != content)
      write_atomically(output_dir / name, content);
    heartbeat();
  }
  const Draft draft(output_dir / kWeightsFile);
  write_synced(draft.path(), model.weights, heartbeat);
  // At the top too, where remove_leftovers looks.
  const Draft adapter(output_dir / kAdapterFolder);
  if (model.adapter) {
    write_synced(adapter.path(), model.adapter, heartbeat);
    if (fs::remove(output_dir / kAdapterFile)) sync_directory(output_dir / kAdapterFolder);
  }
  rename_durably(draft.path(), output_dir / kWeightsFile);
  if (model.adapter) rename_durably(adapter.path(), output_dir / kAdapterFile);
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
        throw Error(
            "saving {} failed {} times: {}. Older checkpoints are whole: make room or mend the "
            "disk, then run the same command to go on",
            what, attempt + 1, error.what());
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

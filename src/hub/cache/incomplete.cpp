#include "incomplete.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <random>
#include <vector>

#include "lockstep/base/error.h"
#include "lockstep/base/pieces.h"

namespace lockstep {
namespace {

/// The blob that the file belongs to, whose name has no dot.
fs::path blob_of(const fs::path& file) {
  const std::string name = file.filename();
  return file.parent_path() / name.substr(0, name.find('.'));
}

/// Ours, and the `<etag>.incomplete` of Lockstep 0.1 and of older versions of huggingface_hub.
/// Newer ones add a random part to the name, and remove their files themselves.
bool is_resumable(const fs::path& file) {
  return file.extension() == ".incomplete" &&
         (!file.stem().has_extension() ||
          file.stem().extension().string().starts_with(".lockstep-"));
}

std::vector<fs::path> files_in(const fs::path& folder) {
  std::error_code ignored;
  return {fs::directory_iterator(folder, ignored), {}};
}

std::uintmax_t size_or_zero(const fs::path& file) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(file, error);
  return error ? 0 : size;
}

/// Not a rename: the source's writer may only be frozen, and still has it open.
void copy_download(const fs::path& from, File& copy, const Heartbeat& heartbeat) try {
  const File source = File::open(from);
  for_each_piece(source, source.size(), heartbeat,
                 [&](std::span<const std::byte> piece) { copy.write(piece); });
} catch (const Error& error) {
  // As when the disk has no room for both. What was copied is still a start.
  spdlog::warn("a part of the earlier download is lost: {}", error.what());
}

}  // namespace

fs::path take_over_incomplete(const fs::path& blob, const Heartbeat& heartbeat) {
  std::vector<fs::path> earlier = files_in(blob.parent_path());
  std::erase_if(earlier,
                [&](const fs::path& file) { return blob_of(file) != blob || !is_resumable(file); });
  fs::path own =
      fmt::format("{}.lockstep-{:08x}.incomplete", blob.string(), std::random_device()());
  File copy = File::create(own);
  if (!earlier.empty()) copy_download(std::ranges::max(earlier, {}, size_or_zero), copy, heartbeat);
  std::error_code ignored;
  for (const fs::path& file : earlier) fs::remove(file, ignored);
  return own;
}

fs::path lease_of(const fs::path& blob) { return blob.string() + ".lease"; }

void remove_abandoned(const fs::path& blobs) {
  const auto week_ago = fs::file_time_type::clock::now() - std::chrono::weeks(1);
  std::error_code error;
  for (const fs::path& file : files_in(blobs)) {
    if (!is_resumable(file) && file != lease_of(blob_of(file))) continue;
    const auto written = fs::last_write_time(file, error);
    if (!error && (written < week_ago || fs::exists(blob_of(file), error))) fs::remove(file, error);
  }
}

}  // namespace lockstep

#include "zip_entries.h"

#include <zip.h>

#include <algorithm>
#include <memory>

#include "cursor.h"

namespace lockstep {
namespace {

/// There is one for each storage, and a few more.
constexpr std::uint64_t kMaxEntries = 200'000;
constexpr std::uint64_t kMaxDirectoryMebibytes = 64;

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

/// What libzip reads from. It has no call for the place of an entry, so this notes where it reads.
struct Source {
  std::string_view bytes;
  std::uint64_t position = 0;
  std::uint64_t lowest_read = 0;
  std::uint64_t total_read = 0;
  zip_error_t error{};

  [[nodiscard]] bool past_limit() const { return total_read > kMaxDirectoryMebibytes << 20U; }
};

zip_int64_t serve(void* state, void* data, zip_uint64_t length, zip_source_cmd_t command) {
  Source& source = *static_cast<Source*>(state);
  switch (command) {
    case ZIP_SOURCE_READ: {
      if (source.past_limit()) return -1;
      const auto count = source.bytes.copy(static_cast<char*>(data), length, source.position);
      source.lowest_read = std::min(source.lowest_read, source.position);
      source.position += count;
      source.total_read += count;
      return static_cast<zip_int64_t>(count);
    }
    case ZIP_SOURCE_SEEK: {
      const zip_int64_t target = zip_source_seek_compute_offset(
          source.position, source.bytes.size(), data, length, &source.error);
      if (target < 0) return -1;
      source.position = target;
      return 0;
    }
    case ZIP_SOURCE_TELL:
      return static_cast<zip_int64_t>(source.position);
    case ZIP_SOURCE_STAT:
      static_cast<zip_stat_t*>(data)->size = source.bytes.size();
      static_cast<zip_stat_t*>(data)->valid |= ZIP_STAT_SIZE;
      return sizeof(zip_stat_t);
    case ZIP_SOURCE_ERROR:
      return zip_error_to_data(&source.error, data, length);
    case ZIP_SOURCE_SUPPORTS:
      return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    default:
      return 0;
  }
}

[[noreturn]] void fail_as_damaged() {
  throw FormatError("its zip directory is truncated or corrupt; download or copy it again");
}

void check_entry_count(std::uint64_t count) {
  if (count > kMaxEntries) {
    throw FormatError("its zip directory has more entries than the limit of {}", kMaxEntries);
  }
}

/// libzip allocates at once for as many entries as a zip64 end record claims (APPNOTE.TXT, 4.3.14).
void check_claimed_entry_count(std::string_view bytes) {
  constexpr std::size_t kLocatorBytes = 20;
  constexpr std::size_t kTailBytes = 66'000;  // The end records and the longest comment.
  std::size_t end = std::max(bytes.size(), kTailBytes + kLocatorBytes) - kTailBytes;
  for (; (end = bytes.find("PK\5\6", end)) != std::string_view::npos; ++end) {
    Cursor locator(bytes, end - kLocatorBytes);
    if (!locator.take(8).starts_with("PK\6\7")) continue;
    Cursor record(bytes, locator.read<std::uint64_t>());
    if (record.take(32).starts_with("PK\6\6")) check_entry_count(record.read<std::uint64_t>());
  }
}

Archive open_archive(Source& source) {
  check_claimed_entry_count(source.bytes);
  zip_source_t* served = zip_source_function_create(serve, &source, nullptr);
  Archive archive(zip_open_from_source(served, ZIP_RDONLY, nullptr), zip_discard);
  if (!archive) zip_source_free(served);
  if (source.past_limit()) {
    throw FormatError("its zip directory is over the limit of {} MiB", kMaxDirectoryMebibytes);
  }
  if (!archive) fail_as_damaged();
  return archive;
}

/// Reading the first byte of an entry shows where its content lies.
std::string_view content_of(const zip_stat_t& entry, zip_t* archive, Source& source) {
  if (entry.comp_method != ZIP_CM_STORE || entry.comp_size != entry.size) {
    throw FormatError("it is compressed, unlike what torch.save writes; save it as safetensors");
  }
  if (entry.size == 0) return source.bytes.substr(0, 0);
  source.lowest_read = source.bytes.size();
  source.total_read = 0;
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(archive, entry.index, 0), zip_fclose);
  char first = 0;
  if (!file || zip_fread(file.get(), &first, 1) != 1) fail_as_damaged();
  // libzip 1.7 trusts the entry's header, and reads only the lengths at its end.
  constexpr std::uint64_t kLengthsOffset = 26;
  const auto is_header = [&](std::uint64_t offset) {
    return offset < source.bytes.size() && source.bytes.substr(offset).starts_with("PK\3\4");
  };
  if (!is_header(source.lowest_read) && !is_header(source.lowest_read - kLengthsOffset)) {
    fail_as_damaged();
  }
  return Cursor(source.bytes, source.position - 1).take(entry.size);
}

}  // namespace

std::map<std::string, std::string_view> list_zip(std::string_view archive) {
  Source source{.bytes = archive};
  const Archive opened = open_archive(source);
  const auto count = static_cast<std::uint64_t>(zip_get_num_entries(opened.get(), 0));
  check_entry_count(count);
  std::map<std::string, std::string_view> entries;
  for (std::uint64_t index = 0; index < count; ++index) {
    zip_stat_t entry;
    if (zip_stat_index(opened.get(), index, ZIP_FL_ENC_RAW, &entry) != 0) fail_as_damaged();
    entries.emplace(entry.name, content_of(entry, opened.get(), source));
  }
  return entries;
}

}  // namespace lockstep

#include "zip.h"

#include <algorithm>

#include "cursor.h"

// The records are those of PKWARE's APPNOTE.TXT, section 4.3.

namespace lockstep {
namespace {

/// There is one for each storage, and a few more.
constexpr std::uint64_t kMaxEntries = 200'000;

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kCentralHeader = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";

void expect(Cursor& cursor, std::string_view signature) {
  if (cursor.take(signature.size()) != signature) {
    throw FormatError("its zip directory is damaged; download or copy it again");
  }
}

struct Directory {
  std::uint64_t entries = 0;
  std::uint64_t offset = 0;
};

std::uint64_t find_end_record(std::string_view archive) {
  constexpr std::size_t kEndBytes = 22;
  constexpr std::size_t kLongestEnd = kEndBytes + 0xffff;  // With a comment.
  const std::size_t tail = archive.size() - std::min(archive.size(), kLongestEnd);
  const std::size_t found = archive.substr(tail).rfind(kEnd);
  if (found == std::string_view::npos || tail + found + kEndBytes > archive.size()) {
    throw FormatError("it is cut off before its zip directory; download or copy it again");
  }
  return tail + found;
}

Directory find_directory(std::string_view archive) {
  constexpr std::size_t kLocatorBytes = 20;
  const std::uint64_t end = find_end_record(archive);
  Directory directory;
  if (end >= kLocatorBytes && archive.substr(end - kLocatorBytes).starts_with(kEnd64Locator)) {
    Cursor record(archive, Cursor(archive, end - kLocatorBytes + 8).read<std::uint64_t>());
    expect(record, kEnd64);
    record.take(28);  // Record size, versions, disks.
    directory.entries = record.read<std::uint64_t>();
    record.take(8);  // Directory size.
    directory.offset = record.read<std::uint64_t>();
  } else {
    Cursor record(archive, end + 10);
    directory.entries = record.read<std::uint16_t>();
    record.take(4);  // Directory size.
    directory.offset = record.read<std::uint32_t>();
  }
  return directory;
}

/// The 64-bit values that stand in for those of an entry's fields which are all ones.
Cursor zip64_values(std::string_view extra) {
  constexpr std::uint16_t kZip64Tag = 1;
  for (Cursor cursor(extra); cursor.rest().size() >= 4;) {
    const auto tag = cursor.read<std::uint16_t>();
    const std::string_view values = cursor.take(cursor.read<std::uint16_t>());
    if (tag == kZip64Tag) return Cursor(values);
  }
  return Cursor("");
}

std::string_view content_at(std::string_view archive, std::uint64_t offset, std::uint64_t size) {
  Cursor header(archive, offset);
  expect(header, kLocalHeader);
  header.take(22);  // The central directory has these fields too.
  const auto name_bytes = header.read<std::uint16_t>();
  header.take(name_bytes + header.read<std::uint16_t>());
  return header.take(size);
}

std::pair<std::string_view, std::string_view> read_entry(Cursor& entry, std::string_view archive) {
  expect(entry, kCentralHeader);
  entry.take(6);  // Versions, flags.
  const auto method = entry.read<std::uint16_t>();
  entry.take(8);  // Time, date, CRC.
  std::uint64_t packed_size = entry.read<std::uint32_t>();
  std::uint64_t size = entry.read<std::uint32_t>();
  const auto name_bytes = entry.read<std::uint16_t>();
  const auto extra_bytes = entry.read<std::uint16_t>();
  const auto comment_bytes = entry.read<std::uint16_t>();
  entry.take(8);  // Disk, attributes.
  std::uint64_t offset = entry.read<std::uint32_t>();
  const std::string_view name = entry.take(name_bytes);
  Cursor wide = zip64_values(entry.take(extra_bytes));
  entry.take(comment_bytes);
  for (std::uint64_t* field : {&size, &packed_size, &offset}) {
    if (*field == 0xffff'ffff) *field = wide.read<std::uint64_t>();
  }
  if (method != 0 || packed_size != size) {
    throw FormatError("it is compressed, unlike what torch.save writes; save it as safetensors");
  }
  return {name, content_at(archive, offset, size)};
}

}  // namespace

std::map<std::string_view, std::string_view> list_zip(std::string_view archive) {
  const Directory directory = find_directory(archive);
  if (directory.entries > kMaxEntries) {
    throw FormatError("its zip directory has more entries than the limit of {}", kMaxEntries);
  }
  Cursor cursor(archive, directory.offset);
  std::map<std::string_view, std::string_view> entries;
  for (std::uint64_t i = 0; i < directory.entries; ++i) entries.insert(read_entry(cursor, archive));
  return entries;
}

}  // namespace lockstep

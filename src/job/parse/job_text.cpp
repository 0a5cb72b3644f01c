#include "job_text.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "lockstep/base/detail/decoding.h"
#include "lockstep/base/error.h"
#include "lockstep/base/files.h"

namespace lockstep {
namespace {

constexpr std::string_view kHardSpace = "\u00a0";

/// It reads one byte past the limit, because a pipe has no size to check beforehand.
std::string read_within_limit(const fs::path& path) {
  const File file = File::open(path);
  std::string bytes(kMaxJobBytes + 1, '\0');
  for (std::size_t size = 0; size < bytes.size();) {
    const ssize_t count = ::read(file.descriptor(), bytes.data() + size, bytes.size() - size);
    if (count == 0) return bytes.substr(0, size);
    if (count < 0 && errno != EINTR) {
      const std::string reason = std::generic_category().message(errno);
      throw InputError("cannot read {}: {}", path.string(), reason);
    }
    size += std::max<ssize_t>(count, 0);
  }
  throw InputError(
      "{} is too large for a job file, whose limit is {} MiB; give data as --train_file",
      path.string(), kMaxJobBytes >> 20U);
}

/// Bytes that do not decode come back as they are, to be refused with their line.
std::string as_utf8(const std::string& bytes) {
  std::string encoding = marked_encoding(bytes);
  if (encoding.empty()) {
    // A job starts with an ASCII character or a no-break space, whose first byte is 0xC2.
    encoding = unmarked_encoding(
        bytes, [](std::string_view text) { return static_cast<unsigned char>(text[0]) <= 0xC2; });
  }
  std::string rest = bytes;
  std::string text;
  return !encoding.empty() && Decoder(encoding).decode(rest, text) && rest.empty() ? text : bytes;
}

/// Tabs and no-break spaces become spaces where YAML needs those: in the indent, after a key or a
/// list's dash, and at the end.
std::string tidied(std::string_view line) {
  if (line.starts_with("```")) return {};
  std::string result;
  const auto take_spaces = [&] {
    while (line.starts_with(' ') || line.starts_with('\t') || line.starts_with(kHardSpace)) {
      line.remove_prefix(line.starts_with(kHardSpace) ? kHardSpace.size() : 1);
      result += ' ';
    }
  };
  take_spaces();
  const std::size_t key_end = line.starts_with('-') ? 0 : line.find(':');
  const bool keyed = key_end != std::string_view::npos && key_end < line.find_first_of(" \t");
  if (keyed && line.substr(key_end + 1).starts_with(kHardSpace)) {
    result += line.substr(0, key_end + 1);
    line.remove_prefix(key_end + 1);
    take_spaces();
  }
  while (line.ends_with(kHardSpace)) line.remove_suffix(kHardSpace.size());
  return result.append(line);
}

}  // namespace

Words lines_of(const std::string& text) {
  Words lines(1);
  char previous = 0;
  for (const char c : text) {
    if (c != '\n' && c != '\r') {
      lines.back() += c;
    } else if (c == '\r' || previous != '\r') {
      lines.emplace_back();
    }
    previous = c;
  }
  if (lines.back().empty()) lines.pop_back();
  return lines;
}

std::string read_job_text(const fs::path& path) {
  const auto is_control = [](unsigned char c) { return c < ' ' && c != '\t'; };
  std::string text;
  std::size_t number = 0;
  for (std::string_view line : lines_of(as_utf8(read_within_limit(path)))) {
    ++number;
    if (std::ranges::any_of(line, is_control)) {
      throw InputError("{}:{}: this is not text; a job file is YAML, and data goes in --train_file",
                       path.string(), number);
    }
    // Each of several joined files may have its mark.
    while (const std::size_t mark = mark_length(line)) line.remove_prefix(mark);
    text += tidied(line) + '\n';
  }
  return text;
}

}  // namespace lockstep

#include "text_source.h"

#include <iconv.h>

#include <algorithm>
#include <cerrno>

#include "input_error.h"
#include "lockstep/base/strings.h"
#include "text_utils.h"

namespace lockstep::data {
namespace {

void* open_converter(const std::string& encoding) {
  if (encoding == kUtf8) return nullptr;
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    throw InputError("encoding: '{}' is not known; `iconv -l` lists the names", encoding);
  }
  return converter;
}

void close_converter(void* converter) { iconv_close(static_cast<iconv_t>(converter)); }

}  // namespace

TextSource::TextSource(const TextFile& file)
    : file_(file),
      bytes_(file.path, file.heartbeat),
      converter_(open_converter(file.encoding), close_converter) {}

bool TextSource::read(std::string& out) {
  const bool more = bytes_.read(pending_);
  if (!more && pending_.empty()) return false;
  const bool valid = decode();
  normalize_piece();
  if (!valid || !more) {
    fail_at(file_.path, line_, "this is not valid {}; set `encoding` to the file's encoding",
            file_.encoding);
  }
  out += piece_;
  return true;
}

bool TextSource::decode() {
  if (!converter_) {
    piece_.assign(pending_, 0, whole_characters(pending_));
    pending_.erase(0, piece_.size());
    return true;
  }
  piece_.resize((pending_.size() * 4) + 16);
  char* in = pending_.data();
  char* out = piece_.data();
  std::size_t in_left = pending_.size();
  std::size_t out_left = piece_.size();
  const std::size_t result =
      iconv(static_cast<iconv_t>(converter_.get()), &in, &in_left, &out, &out_left);
  // EINVAL: the last character goes on in the next piece.
  const bool valid = result != static_cast<std::size_t>(-1) || errno == EINVAL;
  piece_.resize(piece_.size() - out_left);
  pending_.erase(0, pending_.size() - in_left);
  return valid;
}

void TextSource::normalize_piece() {
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  while (at_start_ && piece_.starts_with(kByteOrderMark)) piece_.erase(0, kByteOrderMark.size());
  at_start_ = false;
  if (after_cr_ || piece_.find('\r') != std::string::npos) {
    std::size_t kept = 0;
    for (const char c : piece_) {
      if (c != '\n' || !after_cr_) piece_[kept++] = c == '\r' ? '\n' : c;
      after_cr_ = c == '\r';
    }
    piece_.resize(kept);
  }
  line_ += std::ranges::count(piece_, '\n');
}

bool LineReader::next(std::string_view& line) {
  std::size_t end = buffer_.find('\n', start_);
  while (end == std::string::npos) {
    buffer_.erase(0, start_);
    start_ = 0;
    const std::size_t searched = buffer_.size();
    if (searched > kMaxRecordBytes) {
      fail_at(path_, number_ + 1, "the line is longer than the limit of {} MiB",
              kMaxRecordMebibytes);
    }
    if (!source_.read(buffer_)) {
      if (buffer_.empty()) return false;
      buffer_ += '\n';
    }
    end = buffer_.find('\n', searched);
  }
  line = std::string_view(buffer_).substr(start_, end - start_);
  start_ = end + 1;
  ++number_;
  return true;
}

std::int64_t check_top(const TextFile& file) {
  // By pieces, since a JSON file of any size may be a single line.
  TextSource source(file);
  std::int64_t line = 1;
  for (std::string piece; source.read(piece); piece.clear()) {
    const std::string_view text = strip(piece);
    line += std::count(piece.begin(), piece.begin() + (text.data() - piece.data()), '\n');
    if (text.empty()) continue;
    const std::string start = ascii_lower(text.substr(0, 16));
    if (start.starts_with("```")) {
      fail_at(file.path, line, "remove the Markdown code fence (```) around the data");
    }
    if (start.starts_with("<!doctype html") || start.starts_with("<?xml")) {
      fail_at(file.path, line,
              "this is a web page or XML, not records; download the raw file, or save it as CSV");
    }
    break;
  }
  return line;
}

}  // namespace lockstep::data

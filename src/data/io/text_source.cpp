#include "text_source.h"

#include <algorithm>

#include "../strings/unicode.h"
#include "input_error.h"

namespace lockstep::data {

TextSource::TextSource(const TextFile& file)
    : file_(file), bytes_(file.path, file.heartbeat, file.digest) {
  if (file.encoding != kUtf8) decoder_.emplace(file.encoding);
}

bool TextSource::read(std::string& out) {
  const bool more = bytes_.read(pending_);
  if (!more && pending_.empty()) return false;
  const bool valid = decode();
  normalize_piece();
  if (!valid || !more) {
    // A byte-order mark overrides `encoding`, so the key would not help with these.
    const bool unicode = file_.encoding.starts_with("UTF-");
    fail_at(file_.path, line_, "this is not valid {}; {}", file_.encoding,
            unicode ? "the file is damaged, cut off, or in another encoding"
                    : "set `encoding` to the file's encoding");
  }
  out += piece_;
  return true;
}

bool TextSource::decode() {
  piece_.clear();
  if (decoder_) return decoder_->decode(pending_, piece_);
  piece_.assign(pending_, 0, whole_characters(pending_));
  pending_.erase(0, piece_.size());
  return true;
}

void TextSource::normalize_piece() {
  while (at_start_ && mark_length(piece_) > 0) piece_.erase(0, mark_length(piece_));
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

}  // namespace lockstep::data

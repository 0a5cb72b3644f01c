#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "byte_source.h"
#include "encoding.h"

namespace lockstep::data {

/// A file as pieces of UTF-8, with no byte-order mark and with LF for every kind of line end.
class TextSource {
 public:
  explicit TextSource(const TextFile& file);

  /// Appends whole characters to `out`. False at the end.
  bool read(std::string& out);

 private:
  /// Moves what it can from `pending_` to `piece_`. False when it stops at an invalid byte.
  bool decode();
  void normalize_piece();

  TextFile file_;
  ByteSource bytes_;
  std::optional<Decoder> decoder_;  // Empty for UTF-8.
  std::string pending_;
  std::string piece_;
  std::int64_t line_ = 1;
  bool at_start_ = true;
  bool after_cr_ = false;
};

}  // namespace lockstep::data

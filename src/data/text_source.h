#pragma once

#include <cstdint>
#include <memory>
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
  std::unique_ptr<void, void (*)(void*)> converter_;  // Null for UTF-8.
  std::string pending_;
  std::string piece_;
  std::int64_t line_ = 1;
  bool at_start_ = true;
  bool after_cr_ = false;
};

class LineReader {
 public:
  explicit LineReader(const TextFile& file) : path_(file.path), source_(file) {}

  /// The next line without its end, valid until the next call. False at the end.
  bool next(std::string_view& line);
  /// Of the line read last, from 1.
  [[nodiscard]] std::int64_t number() const { return number_; }
  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  fs::path path_;
  TextSource source_;
  std::string buffer_;
  std::size_t start_ = 0;
  std::int64_t number_ = 0;
};

/// Refuses records that were saved with a web page or a code fence around them. Gives the first
/// line that is not blank.
std::int64_t check_top(const TextFile& file);

}  // namespace lockstep::data

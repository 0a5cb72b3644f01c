#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "text_source.h"

namespace lockstep::data {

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

}  // namespace lockstep::data

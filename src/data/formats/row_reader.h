#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "../io/line_reader.h"

namespace lockstep::data {

/// The separator of a table with one column. No line contains it, so a line is never split.
inline constexpr char kNoSeparator = '\n';

struct Dialect {
  char separator = ',';
  /// Whether a cell that starts with `"` is quoted, as in RFC 4180.
  bool quotes = true;
  /// Whether spaces after a separator are padding.
  bool padded = false;
};

struct Row {
  std::vector<std::string> cells;
  /// Where the row starts.
  std::int64_t line = 0;
};

/// Splits delimited text into rows, leaving out blank lines. Cells stay text.
class RowReader {
 public:
  RowReader(const TextFile& file, const Dialect& dialect, std::int64_t first_line = 1);

  bool next(Row& row);

 private:
  std::string take_plain_cell();
  std::string take_quoted_cell();

  LineReader lines_;
  Dialect dialect_;
  std::string_view rest_;  // The unread part of the current line.
};

}  // namespace lockstep::data

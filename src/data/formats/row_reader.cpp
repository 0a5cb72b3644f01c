#include "row_reader.h"

#include <algorithm>

#include "../io/input_error.h"
#include "../strings/excerpt.h"
#include "../strings/unicode.h"

namespace lockstep::data {
namespace {

void skip_spaces(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
}

}  // namespace

RowReader::RowReader(const TextFile& file, const Dialect& dialect, std::int64_t first_line)
    : lines_(file), dialect_(dialect) {
  for (std::int64_t line = 1; line < first_line; ++line) lines_.next(rest_);
}

bool RowReader::next(Row& row) {
  do {
    if (!lines_.next(rest_)) return false;
  } while (is_blank(rest_) && rest_.find(dialect_.separator) == std::string_view::npos);
  row.line = lines_.number();
  row.cells.clear();
  for (std::size_t bytes = 0; row.cells.size() < kMaxColumns;) {
    const bool quoted = dialect_.quotes && rest_.starts_with('"');
    row.cells.push_back(quoted ? take_quoted_cell() : take_plain_cell());
    bytes += row.cells.back().size();
    if (bytes > kMaxRecordBytes) {
      fail_at(lines_.path(), row.line, "the row is longer than the limit of {} MiB",
              kMaxRecordMebibytes);
    }
    if (rest_.empty()) return true;
    rest_.remove_prefix(1);
    if (dialect_.padded) skip_spaces(rest_);
  }
  fail_at(lines_.path(), row.line, "the row has more than the limit of {} cells", kMaxColumns);
}

std::string RowReader::take_plain_cell() {
  std::string cell(rest_.substr(0, rest_.find(dialect_.separator)));
  rest_.remove_prefix(cell.size());
  return cell;
}

std::string RowReader::take_quoted_cell() {
  const std::int64_t opened = lines_.number();
  std::string cell;
  rest_.remove_prefix(1);
  while (true) {
    const std::size_t quote = rest_.find('"');
    cell += rest_.substr(0, quote);
    if (quote == std::string_view::npos) {
      cell += '\n';
      if (cell.size() > kMaxRecordBytes) {
        fail_at(lines_.path(), opened, "a quote opens here and is not closed within {} MiB",
                kMaxRecordMebibytes);
      }
      if (!lines_.next(rest_)) {
        fail_at(lines_.path(), opened, "a quote opens here and is never closed");
      }
      continue;
    }
    rest_.remove_prefix(quote + 1);
    if (!rest_.starts_with('"')) break;
    cell += '"';
    rest_.remove_prefix(1);
  }
  skip_spaces(rest_);
  if (!rest_.empty() && rest_.front() != dialect_.separator) {
    fail_at(lines_.path(), opened,
            "a quote opens here and is not closed properly: the next one, on line {}, is followed "
            "by {}; inside a quoted cell, write a quote as \"\"",
            lines_.number(), excerpt(rest_));
  }
  return cell;
}

}  // namespace lockstep::data

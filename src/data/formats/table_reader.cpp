#include <algorithm>
#include <utility>

#include "../io/input_error.h"
#include "../io/wrapped_data.h"
#include "../strings/excerpt.h"
#include "../strings/unicode.h"
#include "record_reader.h"
#include "table_sniffer.h"

namespace lockstep::data {
namespace {

/// The number of cells, less the empty ones at the end that spreadsheets leave.
std::size_t used_width(const Row& row) {
  std::size_t width = row.cells.size();
  while (width > 0 && is_blank(row.cells[width - 1])) --width;
  return width;
}

struct Header {
  Positions positions;
  std::size_t least_width = 0;
  std::size_t most_width = 0;
  /// False when the first row is a record.
  bool in_file = true;
};

Header header_from_row(const fs::path& path, const Row& row, ColumnRequest& request, Notes& notes) {
  Names names;
  for (std::size_t i = 0; i < used_width(row); ++i) names.emplace_back(strip(row.cells[i]));
  const bool data = looks_like_data(names);
  const auto positions = request.match(names, data ? Guess::kNo : Guess::kYes);
  if (positions) {
    request.choose(names, notes);
    return {*positions, names.size(), row.cells.size()};
  }
  if (!data) fail_at(path, row.line, "{}", request.explain(names));
  fail_at(path, row.line,
          "the first row looks like data, not a header; if so, name the {} column(s) with "
          "column_names. Otherwise: {}",
          names.size(), request.explain(names));
}

Header header_from_job(const fs::path& path, const Row& first, ColumnRequest& request,
                       Notes& notes) {
  const Names& names = request.column_names();
  const auto positions = request.match(names, Guess::kYes);
  if (!positions) throw InputError("column_names: {}", request.explain(names));
  request.choose(names, notes);
  // Rows to score may lack the label that the job's other files end with.
  const std::size_t least =
      request.keeps_every_row() ? std::ranges::max(*positions) + 1 : names.size();
  if (first.cells.size() < least || used_width(first) > names.size()) {
    fail_at(path, first.line, "the row has {} cell(s), but column_names has {} name(s)",
            first.cells.size(), names.size());
  }
  const bool repeats_names = std::ranges::all_of(
      *positions, [&](std::size_t i) { return find_column(first.cells, names[i]) == i; });
  return {*positions, least, names.size(), repeats_names};
}

/// A row of only separators is blank, except in a file to score, where each row needs a result.
bool is_blank_row(const Row& row, const Header& header, bool keeps_every_row) {
  if (used_width(row) > 0) return false;
  if (row.cells.size() < header.least_width) return true;
  return row.cells.size() > 1 && !keeps_every_row;
}

/// Concatenated files repeat their header, perhaps after a byte-order mark. With one column, such a
/// row could be a real text.
bool repeats_header(const Row& row, const Names& header) {
  return header.size() > 1 &&
         std::equal(row.cells.begin() + 1, row.cells.end(), header.begin() + 1, header.end()) &&
         find_column({row.cells[0]}, header[0]);
}

void check_width(const fs::path& path, const Row& row, const Header& header, char separator) {
  if (row.cells.size() < header.least_width) {
    fail_at(path, row.line,
            "the row has {} cell(s), but the table has {} columns; a text with a line break "
            "needs quotes around it",
            row.cells.size(), header.least_width);
  }
  if (used_width(row) > header.most_width) {
    fail_at(path, row.line,
            "the row has {} cells, but the table has {} column(s); a text or number with {} in it "
            "needs quotes around it",
            row.cells.size(), header.most_width,
            separator == '\t' ? "a tab" : excerpt({&separator, 1}));
  }
}

}  // namespace

void read_table(const TextFile& file, ColumnRequest& request, const RecordSink& sink,
                Notes& notes) {
  const std::int64_t top_line = reject_html_or_code_fence(file);
  const auto [dialect, first_line] = detect_table_form(file, request);
  RowReader rows(file, dialect, first_line);
  Row row;
  if (!rows.next(row)) return;
  if (top_line < row.line) {
    notes.push_back(fmt::format("the {} is on line {}; what is above it is ignored",
                                request.column_names().empty() ? "header" : "first row", row.line));
  }
  const Header header = request.column_names().empty()
                            ? header_from_row(file.path, row, request, notes)
                            : header_from_job(file.path, row, request, notes);
  const Names header_cells = header.in_file ? row.cells : Names();
  const FoundColumns optional =
      request.find_optional(request.column_names().empty() ? header_cells : request.column_names());
  if (header.in_file && !rows.next(row)) return;
  bool repeated = false;
  do {
    if (is_blank_row(row, header, request.keeps_every_row())) continue;
    if (repeats_header(row, header_cells)) {
      if (!std::exchange(repeated, true)) {
        notes.push_back(fmt::format("line {} repeats the header; such rows are ignored", row.line));
      }
      continue;
    }
    check_width(file.path, row, header, dialect.separator);
    Record record{.line = row.line, .decimal_commas = dialect.separator == ';'};
    for (const std::size_t position : header.positions) record.cells.push_back(row.cells[position]);
    for (const auto& position : optional) {
      if (position) {
        record.cells.push_back(*position < row.cells.size() ? row.cells[*position] : "");
      } else {
        record.add_lacking_cell();
      }
    }
    sink(std::move(record));
  } while (rows.next(row));
}

}  // namespace lockstep::data

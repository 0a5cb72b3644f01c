#include "table_sniffer.h"

#include <algorithm>
#include <map>
#include <optional>

#include "../strings/number.h"
#include "../strings/unicode.h"
#include "lockstep/base/error.h"

namespace lockstep::data {
namespace {

constexpr std::size_t kSampleRows = 50;
/// These limits keep a sample small, however long or wide its rows are.
constexpr std::size_t kSampleCells = 200'000;
constexpr std::size_t kSampleCellBytes = 256;
constexpr std::size_t kMaxTitleRows = 10;

/// A file's first rows, as one separator splits them.
struct Sample {
  char separator = kNoSeparator;
  std::vector<Row> rows;
  /// The most common number of cells, and how many rows have it.
  std::size_t width = 0;
  std::size_t rows_of_width = 0;
};

/// False when the quotes are not well formed.
template <class Visit>
bool visit_rows(const TextFile& file, const Dialect& dialect, Visit visit) {
  RowReader reader(file, dialect);
  try {
    for (Row row; reader.next(row) && visit(row);) {
    }
  } catch (const InputError&) {
    // The dialect is only a guess here. The real pass reports the error if the dialect is right.
    return false;
  }
  return true;
}

Sample take_sample(const TextFile& file, char separator) {
  Sample sample{.separator = separator};
  std::map<std::size_t, std::size_t> rows_by_width;
  std::size_t cells = 0;
  visit_rows(file, {.separator = separator, .quotes = separator != '\t'}, [&](const Row& row) {
    Row& kept = sample.rows.emplace_back(Row{.line = row.line});
    for (const std::string& cell : row.cells) kept.cells.emplace_back(cell, 0, kSampleCellBytes);
    cells += row.cells.size();
    const std::size_t rows_of_width = ++rows_by_width[row.cells.size()];
    if (rows_of_width > sample.rows_of_width) {
      sample.rows_of_width = rows_of_width;
      sample.width = row.cells.size();
    }
    return sample.rows.size() < kSampleRows && cells < kSampleCells;
  });
  return sample;
}

std::size_t filled_cells(const Row& row) {
  return row.cells.size() - std::ranges::count_if(row.cells, is_blank);
}

bool is_padded(const Row& row) {
  return row.cells.size() > 1 &&
         std::all_of(row.cells.begin() + 1, row.cells.end(),
                     [](const auto& cell) { return cell.starts_with(' '); });
}

TableForm starting_at(const Row& row, char separator) {
  if (row.cells.size() == 1) separator = kNoSeparator;
  return {{.separator = separator, .padded = is_padded(row)}, row.line};
}

/// The first row that names the wanted columns and has only titles above it.
std::optional<TableForm> find_header(const std::vector<Sample>& samples,
                                     const ColumnRequest& request) {
  for (std::size_t index = 0; index <= kMaxTitleRows; ++index) {
    for (const Sample& sample : samples) {
      if (index >= sample.rows.size()) continue;
      const Row& row = sample.rows[index];
      const auto is_title = [&](const Row& above) {
        return filled_cells(above) < std::max<std::size_t>(2, filled_cells(row));
      };
      if (request.match(row.cells, Guess::kNo) &&
          std::ranges::all_of(std::span(sample.rows).first(index), is_title)) {
        return starting_at(row, sample.separator);
      }
    }
  }
  return std::nullopt;
}

/// The sample in which most rows have the same number of cells. A sample with the `expected` number
/// takes priority, and ties go to the widest.
const Sample& most_regular(const std::vector<Sample>& samples, std::size_t expected) {
  return *std::ranges::max_element(samples, {}, [&](const Sample& sample) {
    return std::tuple(sample.width > 1, sample.width == expected, sample.rows_of_width,
                      sample.width);
  });
}

/// A comment, or the line that tells Excel the separator.
bool is_comment(const Row& row) {
  const std::string_view text = strip(row.cells[0]);
  return text.starts_with('#') || text.starts_with("sep=");
}

/// With one column, the cell count cannot tell a title from the header. The header is then a single
/// word that follows comments, or follows a phrase and a blank line.
const Row& single_column_header(const std::vector<Row>& rows) {
  for (std::size_t i = 0; i + 1 < rows.size() && i <= kMaxTitleRows; ++i) {
    const std::string_view text = strip(rows[i].cells[0]);
    if (filled_cells(rows[i]) == 0 || is_comment(rows[i])) continue;
    if (text.find(' ') == std::string_view::npos) return rows[i];
    const bool set_apart = rows[i + 1].line > rows[i].line + 1 || filled_cells(rows[i + 1]) == 0;
    if (!set_apart || looks_like_data(rows[i].cells)) break;
  }
  return rows.front();
}

/// Infers the layout from cell counts, when no header names the wanted columns.
TableForm layout_by_shape(const std::vector<Sample>& samples) {
  const Sample& best = most_regular(samples, 0);
  const auto header = std::ranges::find_if(best.rows, [&](const Row& row) {
    return row.cells.size() == best.width && filled_cells(row) > 1;
  });
  const auto titles = static_cast<std::size_t>(header - best.rows.begin());
  const bool regular = best.rows_of_width > 1 && best.rows_of_width + titles >= best.rows.size();
  if (header != best.rows.end() && titles <= kMaxTitleRows && regular &&
      !looks_like_data(header->cells)) {
    return starting_at(*header, best.separator);
  }
  if (best.rows.empty()) return {};
  const Row& top = single_column_header(best.rows);
  if (best.width > 1 || top.line > best.rows.front().line) return starting_at(top, best.separator);
  for (const Sample& sample : samples) {
    if (!sample.rows.empty() && sample.rows.front().cells.size() > 1) {
      return starting_at(sample.rows.front(), sample.separator);
    }
  }
  return {{.separator = kNoSeparator}};
}

TableForm layout_without_header(const std::vector<Sample>& samples, std::size_t columns) {
  // One column name for a file whose rows all have several cells is an error that the reader
  // reports.
  const Sample& best = most_regular(samples, columns);
  const bool regular = best.rows_of_width > 2 && best.rows_of_width == best.rows.size();
  if (columns == 1 && !(best.width > 1 && regular)) return {{.separator = kNoSeparator}};
  const auto first = std::ranges::find_if(best.rows, [&](const Row& row) {
    return !is_comment(row) || row.cells.size() >= std::min(columns, best.width);
  });
  if (first == best.rows.end()) return {{.separator = best.separator}};
  return {{.separator = best.separator, .padded = columns > 2 && is_padded(*first)}, first->line};
}

/// The text between a cell's outer quotes, when a CSV writer could have made the cell.
std::optional<std::string_view> inside_quotes(std::string_view cell) {
  if (cell.size() < 2 || !cell.starts_with('"') || !cell.ends_with('"')) return std::nullopt;
  cell = cell.substr(1, cell.size() - 2);
  for (auto at = cell.find('"'); at != std::string_view::npos; at = cell.find('"', at + 2)) {
    if (!cell.substr(at).starts_with("\"\"")) return std::nullopt;
  }
  return cell;
}

/// Most TSV files do not use quoting, so their quotes are literal. Those from pandas or Excel quote
/// as CSV does. Telling them apart takes a pass over the whole file.
bool quotes_like_csv(const TextFile& file, const TableForm& layout) {
  bool has_bare_quotes = false;
  bool has_csv_quoting = false;
  bool ragged = false;
  std::size_t width = 0;
  visit_rows(file, {.separator = '\t', .quotes = false}, [&](const Row& row) {
    if (row.line < layout.first_line) return true;
    if (width == 0)
      has_csv_quoting = std::ranges::all_of(row.cells, [](const std::string& cell) {
        return inside_quotes(cell) || cell.empty() || parse_number(cell, true);
      });
    if (width == 0) width = row.cells.size();
    ragged |= row.cells.size() != width;
    for (const std::string& cell : row.cells) {
      if (cell.find('"') == std::string::npos) continue;
      const auto inside = inside_quotes(cell);
      has_bare_quotes |= !inside;
      has_csv_quoting |= inside && (inside->empty() || inside->find('"') != std::string_view::npos);
    }
    return true;
  });
  if (!has_bare_quotes) return has_csv_quoting;
  // A quoted cell that holds a tab or a line end looks like bare quotes in rows of uneven width.
  return ragged && visit_rows(file, {.separator = '\t'}, [](const Row&) { return true; });
}

/// With one column, a quoted line break does not show in the rows' widths.
bool quotes_a_line_break(const TextFile& file) {
  bool found = false;
  const auto look = [&](const Row& row) {
    found |= row.cells[0].find('\n') != std::string::npos;
    return true;
  };
  return visit_rows(file, {.separator = kNoSeparator}, look) && found;
}

}  // namespace

TableForm detect_table_form(const TextFile& file, const ColumnRequest& request) {
  const bool csv = format_of(file.path) == FileFormat::kCsv;
  std::vector<Sample> samples;
  for (const char separator : std::string_view(csv ? ",;\t|" : "\t,;|")) {
    samples.push_back(take_sample(file, separator));
  }
  TableForm layout;
  if (!request.column_names().empty()) {
    layout = layout_without_header(samples, request.column_names().size());
  } else {
    const auto named = find_header(samples, request);
    layout = named ? *named : layout_by_shape(samples);
  }
  const char separator = layout.dialect.separator;
  if (separator == '\t' || (separator == kNoSeparator && !csv)) {
    layout.dialect.quotes = quotes_like_csv(file, layout);
  }
  // Version 1 made a record of each line of such a cell.
  if (separator == kNoSeparator && format_of(file.path) == FileFormat::kTsv &&
      request.rules() != DataRules::kVersion1) {
    layout.dialect.quotes = layout.dialect.quotes || quotes_a_line_break(file);
  }
  return layout;
}

}  // namespace lockstep::data

#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/data/detail/layout.h"

// Finds a layout's columns among a file's.

namespace lockstep::data {

using Positions = std::vector<std::size_t>;

/// The column that `name` means. Letter case, spaces, `_` and `-` matter only to tell two apart.
std::optional<std::size_t> find_column(const Names& names, std::string_view name);

/// The columns whose name is in the list, whose entries are lower case and have no separators.
Positions columns_among(const Names& names, std::span<const char* const> list);

/// The column that has the earliest of these names.
std::optional<std::size_t> first_called(const Names& names, std::span<const char* const> list);

/// The columns that are not `used` and are not row numbers.
Positions spare_columns(const Names& names, std::span<const std::optional<std::size_t>> used);

/// The position, if there is exactly one.
std::optional<std::size_t> only(const Positions& positions);

/// For a layout of one column: the one called `usual`, or else as a guess the only spare one.
std::optional<std::size_t> infer_single_column(const Names& names, std::string_view usual,
                                               Guess guess);

/// Whether these cells are more likely a table's first record than its header.
bool looks_like_data(const Names& names);

/// The columns that a job needs from each file. The first file chooses those that the job leaves
/// open, and later files must have the same names.
class ColumnRequest {
 public:
  /// The layout must outlive it. `earlier` is the choice of other files of the job.
  ColumnRequest(const Layout& layout, Names column_names, DataRules rules, Names earlier = {});

  /// The number of cells in a record.
  [[nodiscard]] std::size_t size() const { return layout_->columns.size(); }
  [[nodiscard]] bool keeps_every_row() const { return layout_->keeps_every_row; }
  [[nodiscard]] bool takes_nested() const { return layout_->takes_nested; }
  [[nodiscard]] bool keeps_null_fields() const { return layout_->keeps_null_fields; }
  /// The job's names with a dot, such as `passages.text`, which may be fields inside a column.
  [[nodiscard]] const Names& dotted_names() const { return dotted_names_; }
  /// The cell with the label, if a record has one.
  [[nodiscard]] std::optional<std::size_t> label_cell() const;
  /// Where each of the layout's optional columns is among `names`.
  [[nodiscard]] FoundColumns find_optional(const Names& names) const;
  [[nodiscard]] DataRules rules() const { return rules_; }
  /// The key that names the first column.
  [[nodiscard]] const std::string& key() const { return layout_->columns[0].key; }
  /// The job's names for a table without a header.
  [[nodiscard]] const Names& column_names() const { return column_names_; }

  /// Where each cell of a record is among `names`; empty when that is not clear.
  [[nodiscard]] std::optional<Positions> match(const Names& names, Guess guess) const;
  /// Settles on a file's columns, which must match, and appends the warnings about any guess.
  void choose(const Names& names, std::vector<std::string>& notes);
  /// The columns as the first file spells them. Empty until a file has names for them.
  [[nodiscard]] const Names& chosen() const { return chosen_; }
  /// Notes what a file calls the numbers in its label column. Throws InputError if an earlier file
  /// called them otherwise.
  void name_classes(const std::filesystem::path& file, const Names& classes);
  [[nodiscard]] const Names& class_names() const { return class_names_; }
  /// Why `names` does not match, and what to set.
  [[nodiscard]] std::string explain(const Names& names) const;

 private:
  [[nodiscard]] FoundColumns find(const Names& names, Guess guess) const;
  /// What a column must be called: the job's name for it, else the earlier choice, else nothing.
  [[nodiscard]] std::string_view name_of(std::size_t column) const;

  const Layout* layout_;
  Names column_names_;
  DataRules rules_;
  Names earlier_;
  Names chosen_;
  Names dotted_names_;
  Names class_names_;
};

}  // namespace lockstep::data

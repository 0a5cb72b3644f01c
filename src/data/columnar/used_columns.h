#pragma once

#include <arrow/type_fwd.h>

#include "../formats/columns.h"
#include "../io/encoding.h"

namespace lockstep::data {

/// Where a record's cell is in a batch.
struct UsedField {
  std::string name;
  /// The batch's column, then the index of a field for each struct on the way.
  std::vector<int> path;
  /// It is `datasets`' ClassLabel, where -1 stands for no label.
  bool is_class_label = false;
};

struct UsedColumns {
  /// For each cell of a record; empty for an optional one that the file lacks.
  std::vector<std::optional<UsedField>> cells;
  /// The file's columns that make up a batch, ascending.
  Positions to_read;
};

/// Throws InputError if the request does not match.
UsedColumns choose_columns(const fs::path& path, const arrow::Schema& schema,
                           ColumnRequest& request, Notes& notes);

}  // namespace lockstep::data

#pragma once

#include <cstdint>

#include "../io/file_list.h"
#include "columns.h"
#include "row_reader.h"

namespace lockstep::data {

struct TableLayout {
  Dialect dialect;
  /// Where the table starts, below any title.
  std::int64_t first_line = 1;
};

/// Works out the separator, the quoting and the header's line.
TableLayout detect_layout(const TextFile& file, const ColumnRequest& request);

}  // namespace lockstep::data

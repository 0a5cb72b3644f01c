#pragma once

#include <cstdint>

#include "../io/file_list.h"
#include "columns.h"
#include "row_reader.h"

namespace lockstep::data {

struct TableForm {
  Dialect dialect;
  /// Where the table starts, below any title.
  std::int64_t first_line = 1;
};

/// Works out the separator, the quoting and the header's line.
TableForm detect_table_form(const TextFile& file, const ColumnRequest& request);

}  // namespace lockstep::data

#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "columns.h"
#include "encoding.h"

namespace lockstep::data {

struct Record {
  /// In the order that RecordKind gives. A JSON null is an empty cell.
  std::vector<std::string> cells;
  std::int64_t line = 0;
  /// The file is separated by semicolons, so a comma in a number is a decimal comma.
  bool decimal_commas = false;
};

using RecordSink = std::function<void(Record)>;

/// A record for each row of a delimited table.
void read_table(const TextFile& file, const ColumnRequest& request, const RecordSink& sink,
                Notes& notes);

/// A record for each JSON line, or for each item of the file's array.
void read_json(const TextFile& file, const ColumnRequest& request, const RecordSink& sink,
               Notes& notes);

}  // namespace lockstep::data

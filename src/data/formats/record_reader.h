#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "../io/encoding.h"
#include "columns.h"

namespace lockstep::data {

using RecordSink = std::function<void(Record)>;

/// A record for each row of a delimited table.
void read_table(const TextFile& file, ColumnRequest& request, const RecordSink& sink, Notes& notes);

/// A record of one cell for each line that is not blank. With `keeps_blank`, for the blank ones
/// before those too, since leaving them out would shift the results.
void read_lines(const TextFile& file, bool keeps_blank, const RecordSink& sink);

/// A record for each JSON line, or for each item of the file's array.
void read_json(const TextFile& file, ColumnRequest& request, const RecordSink& sink, Notes& notes);

}  // namespace lockstep::data

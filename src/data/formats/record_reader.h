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

/// A record for each row of a Parquet or Arrow file.
void read_columnar(const TextFile& file, ColumnRequest& request, const RecordSink& sink,
                   Notes& notes);
/// The digest that `read_columnar` checks. Of a Parquet file, it reads only the request's columns.
std::string hash_used_columns(const fs::path& path, ColumnRequest& request,
                              const Heartbeat& heartbeat);

/// With the reader that the file's name calls for. Plain text is a table.
void read_records(const TextFile& file, ColumnRequest& request, const RecordSink& sink,
                  Notes& notes);

/// As `identify_text` and `detect_encoding_from_head`, but for Parquet and Arrow too.
TextFile open_data_file(const fs::path& path, const std::string& encoding,
                        const Heartbeat& heartbeat, Notes& notes, const std::string& digest = {});
TextFile glance_at_data_file(const fs::path& path);

/// What to do about a list or an object, as JSON, where a text is needed.
std::string_view advice_on_nested(const std::string& json);

}  // namespace lockstep::data

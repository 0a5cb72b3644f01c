#include "record_reader.h"

#include <simdjson.h>

#include "../io/file_format.h"

namespace lockstep::data {

void read_records(const TextFile& file, ColumnRequest& request, const RecordSink& sink,
                  Notes& notes) {
  const FileFormat format = format_of(file.path);
  if (is_columnar(format)) return read_columnar(file, request, sink, notes);
  (is_json(format) ? read_json : read_table)(file, request, sink, notes);
}

TextFile open_data_file(const fs::path& path, const std::string& encoding,
                        const Heartbeat& heartbeat, Notes& notes, const std::string& digest) {
  if (is_columnar(format_of(path))) return {path, std::string(kUtf8), heartbeat, digest};
  return identify_text(path, encoding, heartbeat, notes, digest);
}

TextFile glance_at_data_file(const fs::path& path) {
  if (is_columnar(format_of(path))) return {path, std::string(kUtf8)};
  return detect_encoding_from_head(path);
}

std::string_view advice_on_nested(const std::string& json) {
  simdjson::dom::parser parser;
  const auto value = parser.parse(json);
  const auto has = [&](const char* pointer) {
    return value.at_pointer(pointer).error() == simdjson::SUCCESS;
  };
  if (has("/0/role") || has("/0/from")) return "for chats, name this column in messages_column";
  if (value.is_array()) return "join the list into one text, or give each item its own record";
  if (has("/0"))
    return "the file is saved by columns; save it with pandas' to_json(orient='records')";
  return "name the field to use with a dot, as in column.field";
}

}  // namespace lockstep::data

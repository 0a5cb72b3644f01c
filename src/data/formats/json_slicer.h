#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "../io/encoding.h"

namespace lockstep::data {

/// The keys of a file that is a single JSON object, as they are written, with quotes and escapes.
struct JsonOutline {
  /// Those whose value is an array of objects.
  std::vector<std::string> lists;
  /// Those whose value is a string, a number or the like.
  std::vector<std::string> scalars;
};

/// Empty for any other file.
JsonOutline outline_json(const TextFile& file);

/// Gets the text of one record, which it may change, and the line where that starts.
using JsonSink = std::function<void(std::string& json, std::int64_t line)>;

/// Cuts a JSON file of any size into records without parsing them: the items of the outline's list
/// `records_key`, else the items of a top-level array, else the values at the top level.
/// With `arrays_are_records`, `["a", "b"]` is a record, not an array of two.
void slice_json(const TextFile& file, const std::optional<std::string>& records_key,
                bool arrays_are_records, const JsonSink& sink);

}  // namespace lockstep::data

#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "encoding.h"

namespace lockstep::data {

/// Gets the text of one record, which it may change, and the line where that starts.
using JsonSink = std::function<void(std::string& json, std::int64_t line)>;

/// Cuts a JSON file of any size into records without parsing them: the values at the top level, the
/// items of a top-level array, or the items of the one array of objects in a top-level object.
/// With `arrays_are_records`, `["a", "b"]` is a record, not an array of two.
void slice_json(const TextFile& file, bool arrays_are_records, const JsonSink& sink);

}  // namespace lockstep::data

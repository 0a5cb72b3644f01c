#pragma once

#include <functional>
#include <nlohmann/json.hpp>

#include "lockstep/base/heartbeat.h"
#include "lockstep/data/detail/layout.h"

namespace lockstep::data {

/// Calls `visit` with an object of these columns for each row of `input_file`, in constant memory.
/// JSON's values keep their types, and a table's cells are texts.
void read_kept_columns(const std::filesystem::path& input_file, const DataSettings& settings,
                       const std::vector<Column>& columns, const Heartbeat& heartbeat,
                       const std::function<void(nlohmann::ordered_json row)>& visit);

}  // namespace lockstep::data

#pragma once

#include "../io/encoding.h"
#include "lockstep/data/detail/layout.h"

namespace lockstep::data {

/// Empty if the file has none, or cannot be read in that layout.
std::optional<Record> first_record(const TextFile& file, const Layout& layout,
                                   const DataSettings& settings);

}  // namespace lockstep::data

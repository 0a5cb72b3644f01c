#pragma once

#include <string_view>

#include "lockstep/base/files.h"

namespace lockstep::data {

/// Refuses a workbook, an archive and the like by its first bytes, with advice on converting it.
void refuse_other_formats(const fs::path& path, std::string_view head);

}  // namespace lockstep::data

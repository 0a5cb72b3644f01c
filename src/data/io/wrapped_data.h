#pragma once

#include <cstdint>

#include "encoding.h"

namespace lockstep::data {

/// Refuses records that were saved with a web page or a code fence around them. Gives the first
/// line that is not blank.
std::int64_t reject_html_or_code_fence(const TextFile& file);

}  // namespace lockstep::data

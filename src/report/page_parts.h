#pragma once

#include <string>
#include <vector>

#include "html.h"

// What a run's report and a comparison share.

namespace lockstep {

/// All before <body>.
void add_page_head(Html& html, const std::string& title);
void add_warnings(Html& html, const std::vector<std::string>& warnings);

}  // namespace lockstep

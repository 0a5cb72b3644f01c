#pragma once

#include <vector>

#include "html.h"
#include "lockstep/report/run_report.h"

namespace lockstep {

/// Adds the per-rank time breakdown: a legend with the means, stacked bars and a table.
void add_rank_times(Html& html, const std::vector<RankTime>& ranks);

}  // namespace lockstep

#pragma once

#include "html.h"
#include "lockstep/report/run_report.h"

// The page's sections about the saved model.

namespace lockstep {

/// Beside the base model's, where there are any.
void add_final_scores(Html& html, const RunReport& report);
void add_confusion(Html& html, const Confusion& confusion);

}  // namespace lockstep

#pragma once

#include <cstdint>
#include <string>

#include "lockstep/report/metrics_log.h"

// Records of an event file, framed and ready to append.

namespace lockstep::tensorboard {

std::string file_start();
/// A SessionLog.START event, which makes TensorBoard purge earlier events from `step` onwards.
std::string restart(std::int64_t step);
std::string scalars(std::int64_t step, const Figures& figures);

}  // namespace lockstep::tensorboard

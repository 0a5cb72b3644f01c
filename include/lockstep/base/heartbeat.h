#pragma once

#include <functional>

namespace lockstep {

/// Long-running work calls this at least once a second, from any thread, to tell the watchdog that
/// it is not hung.
using Heartbeat = std::function<void()>;

inline void no_heartbeat() {}

}  // namespace lockstep

#pragma once

#include <chrono>
#include <functional>
#include <string_view>

#include "lockstep/base/error.h"
#include "lockstep/comm/world.h"

namespace lockstep {

/// For start-up, where a hang means a misconfiguration and should be reported before ddp_timeout.
inline void wait_with_timeout(World& world, std::chrono::duration<double> timeout,
                              std::string_view what, const std::function<bool()>& done) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  bool finished = false;
  world.wait_until([&] {
    finished = done();
    return finished || std::chrono::steady_clock::now() > deadline;
  });
  if (!finished) throw Error("{} did not finish in {:.0f} s", what, timeout.count());
}

}  // namespace lockstep

#pragma once

#include <chrono>
#include <functional>
#include <string_view>

#include "lockstep/base/error.h"
#include "lockstep/comm/world.h"

namespace lockstep {

/// For start-up, where a hang means a wrong set-up and should not take all of ddp_timeout to show.
inline void wait_at_most(World& world, std::chrono::duration<double> patience,
                         std::string_view what, const std::function<bool()>& done) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  bool finished = false;
  world.wait_until([&] {
    finished = done();
    return finished || std::chrono::steady_clock::now() > deadline;
  });
  if (!finished) throw Error("{} did not finish in {:.0f} s", what, patience.count());
}

}  // namespace lockstep

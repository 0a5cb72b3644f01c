// The whole of `train`, on the mock accelerator. Each rank ends by printing its counts.

#include <fmt/format.h>

#include "lockstep/cli/run.h"
#include "stand_in.h"
#include "timeline.h"

int main(int argc, char** argv) try {
  using namespace lockstep::stand_in;
  const auto accelerator = lockstep::stand_in::make_accelerator();
  const int code = lockstep::run(std::vector<std::string>(argv + 1, argv + argc), *accelerator);
  const Timeline::Counts& counts = Timeline::instance().counts;
  fmt::print(stderr, "stand-in counts: blocking={} idle={} collectives={} overlapped={}\n",
             counts.blocking_transfers, counts.idle_waits, counts.collectives,
             counts.ops_beside_collectives);
  return code;
} catch (const std::exception& error) {
  lockstep::stand_in::violation(error.what());
}

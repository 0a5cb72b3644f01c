#include <spdlog/spdlog.h>

#include <algorithm>

#include "lockstep/base/error.h"
#include "lockstep/training/rank.h"

namespace lockstep {

void Rank::connect() {
  if (device_.is_cpu()) {
    collectives_ = make_mpi_collectives(*world_);
    return;
  }
  if (world_->size() == 1) {
    collectives_ = make_solo_collectives();
    return;
  }
  // Well inside ddp_timeout, so that the advice is given before the watchdog ends the job.
  const std::chrono::duration<double> timeout(std::min(120.0, settings_.ddp_timeout / 2));
  try {
    collectives_ = make_nccl_collectives(*world_, device_, accelerator_->make_nccl(), timeout);
    const double seconds = time_all_reduce(*world_, *collectives_, device_, 1 << 20, timeout);
    spdlog::info("A trial all-reduce over {} took {:.0f} ms", collectives_->name(), seconds * 1000);
  } catch (const Error& error) {
    // Not rethrown: the communicator has to be aborted, not finalized.
    world_->fail(kExitFailed, fmt::format("the GPUs cannot reach each other: {}. {}", error.what(),
                                          placement_.advice));
  }
}

}  // namespace lockstep

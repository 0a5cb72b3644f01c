#include "lockstep/training/detail/agreement.h"

#include <spdlog/spdlog.h>

#include <cstring>

#include "lockstep/base/error.h"
#include "lockstep/training/workload.h"

namespace lockstep {

std::string first_differing_rank(World& world, const std::string& value) {
  const std::vector<std::string> values = world.all_gather(value);
  for (int rank = 1; rank < world.size(); ++rank) {
    if (values[rank] != values[0]) return fmt::format("rank {} on {}", rank, world.host(rank));
  }
  return "";
}

void fail_together(World& world, const std::exception_ptr& failure,
                   const std::function<void()>& rescue) {
  if (world.any(failure ? 1 : 0) == 0) return;
  try {
    rescue();
  } catch (const std::exception& error) {
    if (!failure) throw;
    spdlog::warn("the steps so far could not be saved: {}",
                 std::string_view(error.what()).substr(0, std::strcspn(error.what(), "\n")));
  }
  if (failure) std::rethrow_exception(failure);
  world.wait_until([] { return false; });
}

void require_same_files(World& world, const std::string& value, std::string_view what) {
  if (const std::string rank = first_differing_rank(world, value); !rank.empty()) {
    throw InputError("{} sees different {} than rank 0; give every node the same files", rank,
                     what);
  }
}

bool Rank::all_round_alike() const {
  // The order of summation depends on the GPU model, or on the CPU and its thread count.
  const std::string kind = gpu() != nullptr
                               ? gpu()->name
                               : fmt::format("{} {}", world_->host(world_->rank()), cpu_.threads);
  return first_differing_rank(*world_, kind).empty();
}

std::string find_dissenter(World& world, const std::string& value) {
  return first_differing_rank(world, value);
}

}  // namespace lockstep

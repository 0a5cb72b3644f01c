// The whole of `train`, on the stand-in accelerator. Each rank ends by printing its counts.

#include <fmt/format.h>

#include "lockstep/cli/run.h"
#include "stand_in.h"
#include "timeline.h"

namespace lockstep::stand_in {
namespace {

class StandIn final : public Accelerator {
 public:
  [[nodiscard]] std::string description() const override { return "a stand-in accelerator"; }
  [[nodiscard]] Inventory inventory() const override {
    Inventory inventory;
    for (int i = 0; i < 3; ++i) {
      inventory.gpus.push_back({i, fmt::format("GPU-{0}{0}{0}{0}", i), "Stand-in", 1 << 30, 80});
    }
    return inventory;
  }
  at::Device open(const Gpu& /*gpu*/) override { return {kType, 0}; }
  [[nodiscard]] std::int64_t peak_allocated_bytes() const override {
    return stand_in::peak_allocated_bytes();
  }
  std::unique_ptr<NcclApi> make_nccl() override { return make_nccl_double(); }
};

}  // namespace
}  // namespace lockstep::stand_in

int main(int argc, char** argv) try {
  using namespace lockstep::stand_in;
  install_device();
  StandIn accelerator;
  const int code = lockstep::run(std::vector<std::string>(argv + 1, argv + argc), accelerator);
  const Timeline::Counts& counts = Timeline::instance().counts;
  fmt::print(stderr, "stand-in counts: blocking={} idle={} collectives={} overlapped={}\n",
             counts.blocking_transfers, counts.idle_waits, counts.collectives,
             counts.ops_beside_collectives);
  return code;
} catch (const std::exception& error) {
  lockstep::stand_in::violation(error.what());
}

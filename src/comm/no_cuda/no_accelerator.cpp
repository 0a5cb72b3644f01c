#include "lockstep/base/error.h"
#include "lockstep/comm/accelerator.h"

namespace lockstep {
namespace {

class NoAccelerator final : public Accelerator {
 public:
  [[nodiscard]] std::string description() const override { return "CPU only"; }
  [[nodiscard]] Inventory inventory() const override { return read_inventory(0); }
  at::Device open(const Gpu& gpu) override { throw Error("this build cannot use {}", gpu.name); }
  [[nodiscard]] std::int64_t peak_allocated_bytes() const override { return 0; }
  std::unique_ptr<NcclApi> make_nccl() override { return nullptr; }
};

}  // namespace

std::unique_ptr<Accelerator> make_accelerator() { return std::make_unique<NoAccelerator>(); }

}  // namespace lockstep

#include <fmt/format.h>

#include "stand_in.h"
#include "support/cuda_on_cpu/launcher.h"
#include "timeline.h"

namespace lockstep::stand_in {
namespace {

class StandIn final : public Accelerator {
 public:
  [[nodiscard]] std::string description() const override { return "a stand-in accelerator"; }
  [[nodiscard]] Inventory inventory() const override {
    const Environment environment = Environment::of_this_process();
    const std::string name = environment.get("STAND_IN_GPU").value_or("Stand-in");
    const int capability = std::stoi(environment.get("STAND_IN_SM").value_or("80"));
    const std::int64_t bytes =
        std::stoll(environment.get("STAND_IN_MB").value_or("1024")) * 1024 * 1024;
    Inventory inventory;
    for (int i = 0; i < 3; ++i) {
      inventory.gpus.push_back({i, fmt::format("GPU-{0}{0}{0}{0}", i), name, bytes, capability});
    }
    return inventory;
  }
  at::Device open(const Gpu& /*gpu*/) override { return {kType, 0}; }
  [[nodiscard]] std::int64_t peak_allocated_bytes() const override {
    return stand_in::peak_allocated_bytes();
  }
  std::unique_ptr<NcclApi> make_nccl() override { return make_mock_nccl(); }
};

/// Our own kernels run from their CUDA source.
void launch(const kernels::Call& call, std::span<const at::Tensor> operands) {
  Timeline::instance().note_compute();
  std::vector<at::Tensor> on_the_host;
  for (const at::Tensor& operand : operands) on_the_host.push_back(on_host(operand));
  const auto* norm = std::get_if<kernels::NormForward>(&call);
  if (norm == nullptr || !has_fault("norm")) return fibers::launch(call, on_the_host);
  kernels::NormForward wrong = *norm;
  wrong.epsilon += 1;
  fibers::launch(wrong, on_the_host);
}

}  // namespace

std::unique_ptr<Accelerator> make_accelerator() {
  install_device();
  gpu::set_launcher(kType, launch);
  return std::make_unique<StandIn>();
}

}  // namespace lockstep::stand_in

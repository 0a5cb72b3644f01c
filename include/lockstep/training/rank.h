#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lockstep/comm/accelerator.h"
#include "lockstep/comm/collectives.h"
#include "lockstep/comm/cpu_share.h"
#include "lockstep/ops/self_check.h"

namespace lockstep {

/// This process's part of the hardware. All ranks construct it, and call its members, together.
class Rank {
 public:
  Rank(World& world, Accelerator& accelerator, HardwareSettings settings, Environment environment);

  [[nodiscard]] World& world() const { return *world_; }
  [[nodiscard]] const Environment& environment() const { return environment_; }
  [[nodiscard]] const CpuShare& cpu() const { return cpu_; }
  [[nodiscard]] at::Device device() const { return device_; }
  /// Null on a CPU.
  [[nodiscard]] const Gpu* gpu() const;
  /// The dtype of matmuls.
  [[nodiscard]] at::ScalarType dtype() const;
  [[nodiscard]] std::string precision() const;
  /// With `bf16: auto` resolved for the GPUs.
  [[nodiscard]] const HardwareSettings& settings() const { return settings_; }
  /// Overrides that choice, before a model is loaded.
  void set_bf16(bool bf16) { settings_.bf16 = bf16; }

  /// Sets up NCCL or MPI collectives. With NCCL, it also runs a trial all-reduce.
  void connect();
  [[nodiscard]] bool connected() const { return collectives_ != nullptr; }
  [[nodiscard]] Collectives& collectives() const { return *collectives_; }

  /// `wanted`, with this rank's device and precision filled in.
  [[nodiscard]] OpsTarget target(OpsTarget wanted) const;
  /// An op passes only if it does on every rank.
  [[nodiscard]] std::vector<OpCheck> check_ops_everywhere(const OpsTarget& target) const;
  /// The fast ops, with the reference implementation for any that fails its check on some rank's
  /// GPU. With `strict_ops`, CPUs check too, and a failed check throws Error.
  [[nodiscard]] Ops choose_ops(const OpsTarget& target) const;

  /// Whether the same computation is sure to give the same bits on every rank.
  [[nodiscard]] bool all_round_alike() const;

  /// One line for each rank: its host, device and threads.
  [[nodiscard]] std::vector<std::string> describe_ranks() const;
  /// The largest rank's: resident size on a CPU, allocated size on a GPU.
  [[nodiscard]] std::int64_t peak_memory_bytes() const;
  [[nodiscard]] std::int64_t own_peak_memory_bytes() const;

 private:
  World* world_;
  Accelerator* accelerator_;
  HardwareSettings settings_;
  Environment environment_;
  CpuShare cpu_;
  Placement placement_;
  at::Device device_ = at::kCPU;
  std::unique_ptr<Collectives> collectives_;
};

/// Names the first rank whose value is not rank 0's, as in "rank 2 on node7"; empty if all agree.
std::string find_dissenter(World& world, const std::string& value);

}  // namespace lockstep

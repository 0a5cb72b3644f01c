#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/base/environment.h"
#include "lockstep/job/job.h"

namespace lockstep {

/// The first compute capability with bf16 and tf32.
inline constexpr int kAmpere = 80;

struct Gpu {
  /// The index that `nvidia-smi` shows.
  int index = 0;
  /// "GPU-..." or "MIG-...", as CUDA_VISIBLE_DEVICES takes it.
  std::string uuid;
  std::string name;
  std::int64_t memory_bytes = 0;
  /// 80 for sm80; 0 when unknown.
  int compute_capability = 0;
};

/// A node's GPUs as one rank sees them, before CUDA_VISIBLE_DEVICES applies.
struct Inventory {
  std::vector<Gpu> gpus;
  /// Why GPUs that are present cannot be used (the build, the driver); empty when they can.
  std::string obstacle;
  std::string driver_version;
};

/// Asks the driver through NVML, which creates no CUDA context. `cuda_version` is this build's,
/// as in 13000, or 0 for a build without CUDA. A GPU that is split by MIG appears as its instances.
Inventory read_inventory(int cuda_version,
                         const std::filesystem::path& pci_devices = "/sys/bus/pci/devices");

/// The GPUs that CUDA_VISIBLE_DEVICES selects, in the order that it lists them.
std::vector<Gpu> visible_gpus(const Inventory& inventory, const Environment& environment);

/// One rank's input to `choose_devices`.
struct RankSite {
  std::string host;
  /// Equal for the ranks of one node.
  int node = 0;
  Inventory inventory;
  /// CUDA_VISIBLE_DEVICES and the launcher's variables.
  Environment environment;
};

struct Placement {
  /// By rank. Empty when the job runs on CPUs.
  std::vector<Gpu> gpus;
  std::vector<std::string> warnings;
  std::vector<std::string> notes;
  /// Troubleshooting advice to show if the first collective fails with this placement.
  std::string advice;
};

/// Gives each rank a GPU, or puts the job on CPUs. A pure function; throws InputError, also for a
/// precision that the devices lack.
Placement choose_devices(const HardwareSettings& settings, const std::vector<RankSite>& ranks);

class World;

/// All-gathers each rank's RankSite and calls `choose_devices`. All ranks get the same result.
Placement place_ranks(World& world, const HardwareSettings& settings, const Inventory& inventory,
                      const Environment& environment);

}  // namespace lockstep

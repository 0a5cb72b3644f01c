#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <memory>

#include "lockstep/base/error.h"
#include "lockstep/base/files.h"
#include "lockstep/base/kernel_files.h"
#include "lockstep/comm/device_choice.h"

namespace lockstep {
namespace {

/// NVIDIA's management library. It comes with the driver, so it is loaded at run time.
class Nvml {
 public:
  using Device = void*;

  /// Throws an Error that says what is wrong with the driver.
  Nvml()
      : library_(::dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE), ::dlclose) {
    if (!library_) {
      throw Error(
          "the NVIDIA driver is missing (no libnvidia-ml.so.1); install it, or start the container "
          "with its GPUs");
    }
    const auto init = find<int()>("nvmlInit_v2");
    const auto explain = find<const char*(int)>("nvmlErrorString");
    if (init == nullptr || explain == nullptr)
      throw Error("libnvidia-ml.so.1 is not NVIDIA's NVML");
    if (const int result = init(); result != 0) {
      throw Error("the NVIDIA driver failed to initialize ({}); see what nvidia-smi says",
                  explain(result));
    }
  }
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml() { call("nvmlShutdown"); }

  /// Whether the function exists and succeeded. The arguments need its exact parameter types.
  template <class... Arguments>
  bool call(const char* name, Arguments... arguments) const {
    const auto function = find<int(Arguments...)>(name);
    return function != nullptr && function(arguments...) == 0;
  }

  /// For the functions that end in a buffer and its length.
  template <class... Arguments>
  std::string text(const char* name, Arguments... arguments) const {
    std::array<char, 256> buffer{};
    return call(name, arguments..., buffer.data(), unsigned{buffer.size()}) ? buffer.data() : "";
  }

 private:
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(::dlsym(library_.get(), name));
  }

  std::unique_ptr<void, int (*)(void*)> library_;
};

/// The device's MIG instances, or else the device itself.
std::vector<Nvml::Device> mig_instances_or_device(const Nvml& nvml, Nvml::Device device) {
  unsigned mig = 0;
  unsigned pending = 0;
  if (!nvml.call("nvmlDeviceGetMigMode", device, &mig, &pending) || mig == 0) return {device};
  unsigned slots = 0;
  nvml.call("nvmlDeviceGetMaxMigDeviceCount", device, &slots);
  std::vector<Nvml::Device> instances;
  for (unsigned slot = 0; slot < slots; ++slot) {
    Nvml::Device instance = nullptr;
    if (nvml.call("nvmlDeviceGetMigDeviceHandleByIndex", device, slot, &instance)) {
      instances.push_back(instance);
    }
  }
  return instances;
}

Gpu describe(const Nvml& nvml, unsigned index, Nvml::Device device, Nvml::Device part) {
  struct {
    unsigned long long total, free, used;
  } memory{};
  nvml.call("nvmlDeviceGetMemoryInfo", part, &memory);
  int major = 0;
  int minor = 0;
  nvml.call("nvmlDeviceGetCudaComputeCapability", device, &major, &minor);
  return {.index = static_cast<int>(index),
          .uuid = nvml.text("nvmlDeviceGetUUID", part),
          .name = nvml.text("nvmlDeviceGetName", part),
          .memory_bytes = static_cast<std::int64_t>(memory.total),
          .compute_capability = 10 * major + minor};
}

std::vector<Gpu> list_gpus(const Nvml& nvml) {
  unsigned count = 0;
  nvml.call("nvmlDeviceGetCount_v2", &count);
  std::vector<Gpu> gpus;
  for (unsigned index = 0; index < count; ++index) {
    Nvml::Device device = nullptr;
    // It fails for a GPU that this process may not access or has fallen off the bus.
    if (!nvml.call("nvmlDeviceGetHandleByIndex_v2", index, &device)) continue;
    for (Nvml::Device part : mig_instances_or_device(nvml, device)) {
      gpus.push_back(describe(nvml, index, device, part));
    }
  }
  std::erase_if(gpus, [](const Gpu& gpu) { return gpu.uuid.empty(); });
  return gpus;
}

std::string find_obstacle(const Nvml& nvml, const Inventory& inventory, int cuda_version) {
  if (inventory.gpus.empty()) {
    return "the NVIDIA driver exposes no GPU to this process; ask the scheduler for some, as with "
           "--gpus-per-node";
  }
  if (cuda_version == 0) return "this build has no CUDA; run launch/setup.sh cuda";
  // A driver supports every CUDA release of its own major version (minor version compatibility).
  const int needed = cuda_version / 1000;
  int offered = 0;
  if (nvml.call("nvmlSystemGetCudaDriverVersion", &offered) && offered / 1000 < needed) {
    return fmt::format(
        "driver {} runs CUDA up to {}.{}, and this build needs {}; update the driver, or build "
        "with an older CUDA",
        inventory.driver_version, offered / 1000, offered % 1000 / 10, needed);
  }
  const int newest =
      std::ranges::max(inventory.gpus, {}, &Gpu::compute_capability).compute_capability;
  if (needed >= 13 && newest > 0 && newest < 75) {
    return fmt::format("CUDA {} no longer supports sm{}; build with CUDA 12", needed, newest);
  }
  return {};
}

bool has_nvidia_pci_device(const fs::path& pci_devices) {
  std::error_code ignored;
  return std::ranges::any_of(fs::directory_iterator(pci_devices, ignored), [](const auto& device) {
    // Class 03 is the display and 3D controllers. NVIDIA also makes bridges and sound devices.
    return read_kernel_file(device.path() / "vendor") == "0x10de" &&
           read_kernel_file(device.path() / "class").starts_with("0x03");
  });
}

}  // namespace

Inventory read_inventory(int cuda_version, const fs::path& pci_devices) {
  Inventory inventory;
  try {
    const Nvml nvml;
    inventory.driver_version = nvml.text("nvmlSystemGetDriverVersion");
    inventory.gpus = list_gpus(nvml);
    inventory.obstacle = find_obstacle(nvml, inventory, cuda_version);
  } catch (const Error& error) {
    inventory.obstacle = error.what();
  }
  if (inventory.gpus.empty() && !has_nvidia_pci_device(pci_devices)) inventory.obstacle.clear();
  return inventory;
}

}  // namespace lockstep

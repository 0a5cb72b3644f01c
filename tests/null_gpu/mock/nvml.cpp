// NVML. Its header is no part of the CUDA installation, so the types are spelled out here.
#include <cstdio>
#include <cstdlib>

#include "card.h"

using namespace null_gpu;

namespace {

enum Result : int { kSuccess = 0, kInvalidArgument = 2, kNotSupported = 3, kInsufficientSize = 7 };

struct Device {};
std::array<Device, kMostCards> devices;

struct MemoryInfo {
  unsigned long long total, free, used;
};

Result write_text(const std::string& text, char* buffer, unsigned capacity) {
  if (text.size() >= capacity) return kInsufficientSize;
  std::snprintf(buffer, capacity, "%s", text.c_str());
  return kSuccess;
}

}  // namespace

extern "C" {

int nvmlInit_v2() { return kSuccess; }
int nvmlInit() { return kSuccess; }
int nvmlShutdown() { return kSuccess; }
const char* nvmlErrorString(int) { return "the null GPU has no answer"; }

int nvmlSystemGetDriverVersion(char* buffer, unsigned capacity) {
  return write_text("580.0", buffer, capacity);
}

int nvmlSystemGetCudaDriverVersion(int* version) {
  *version = kDriverCudaVersion;
  return kSuccess;
}

int nvmlSystemGetCudaDriverVersion_v2(int* version) {
  return nvmlSystemGetCudaDriverVersion(version);
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = card_count();
  return kSuccess;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** device) {
  if (index >= static_cast<unsigned>(card_count())) return kInvalidArgument;
  *device = &devices[index];
  return kSuccess;
}

// "domain:bus:device.function", where a GPU's bus is its index plus 1.
int nvmlDeviceGetHandleByPciBusId_v2(const char* address, void** device) {
  const std::size_t colon = std::string_view(address).find(':');
  if (colon == std::string_view::npos) return kInvalidArgument;
  return nvmlDeviceGetHandleByIndex_v2(std::strtoul(address + colon + 1, nullptr, 16) - 1, device);
}

int nvmlDeviceGetUUID(void* device, char* buffer, unsigned capacity) {
  const auto index = static_cast<int>(static_cast<Device*>(device) - devices.data());
  return write_text(uuid_text(index), buffer, capacity);
}

int nvmlDeviceGetName(void*, char* buffer, unsigned capacity) {
  return write_text(card().name, buffer, capacity);
}

int nvmlDeviceGetMemoryInfo(void*, void* info) {
  *static_cast<MemoryInfo*>(info) = {card().memory_bytes, card().memory_bytes, 0};
  return kSuccess;
}

int nvmlDeviceGetCudaComputeCapability(void*, int* major, int* minor) {
  *major = card().capability / 10;
  *minor = card().capability % 10;
  return kSuccess;
}

int nvmlDeviceGetComputeRunningProcesses(void*, unsigned* count, void*) {
  *count = 0;
  return kSuccess;
}

// The GPUs have no MIG, NVLink or fabric.
int nvmlDeviceGetMigMode(void*, unsigned*, unsigned*) { return kNotSupported; }
int nvmlDeviceGetNvLinkRemoteDeviceType(void*, unsigned, void*) { return kNotSupported; }
int nvmlDeviceGetNvLinkRemotePciInfo_v2(void*, unsigned, void*) { return kNotSupported; }

// LibTorch asserts that this call succeeds. The caller's zeroes say that there is no fabric.
int nvmlDeviceGetGpuFabricInfoV(void*, void*) { return kSuccess; }
}

// A mock of NVML, NVIDIA's management library, with three GPUs. The second is inaccessible.
// FAKE_NVML picks a variant: mismatch, none, mig or volta.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kSuccess = 0, kNotSupported = 3, kNoPermission = 4, kNotFound = 6, kMismatch = 18 };
enum { kMigHandle = 100 };

static int variant(const char* name) {
  const char* chosen = getenv("FAKE_NVML");
  return chosen != NULL && strcmp(chosen, name) == 0;
}

int nvmlInit_v2(void) { return variant("mismatch") ? kMismatch : kSuccess; }

int nvmlShutdown(void) { return kSuccess; }

const char* nvmlErrorString(int result) {
  return result == kMismatch ? "Driver/library version mismatch" : "Unknown Error";
}

int nvmlSystemGetDriverVersion(char* text, unsigned length) {
  snprintf(text, length, "580.65");
  return kSuccess;
}

int nvmlSystemGetCudaDriverVersion(int* version) {
  *version = 13000;
  return kSuccess;
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = variant("none") ? 0 : 3;
  return kSuccess;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, intptr_t* device) {
  *device = index;
  return index == 1 ? kNoPermission : kSuccess;
}

int nvmlDeviceGetMigMode(intptr_t device, unsigned* current, unsigned* pending) {
  *current = *pending = device == 0;
  return variant("mig") ? kSuccess : kNotSupported;
}

int nvmlDeviceGetMaxMigDeviceCount(intptr_t device, unsigned* count) {
  *count = 7;
  return kSuccess;
}

int nvmlDeviceGetMigDeviceHandleByIndex(intptr_t device, unsigned slot, intptr_t* instance) {
  *instance = kMigHandle + slot;
  return slot == 3 ? kSuccess : kNotFound;
}

int nvmlDeviceGetUUID(intptr_t device, char* text, unsigned length) {
  snprintf(text, length, "%s-%d", device >= kMigHandle ? "MIG" : "GPU", (int)device);
  return kSuccess;
}

int nvmlDeviceGetName(intptr_t device, char* text, unsigned length) {
  snprintf(text, length, "Fake");
  return kSuccess;
}

int nvmlDeviceGetMemoryInfo(intptr_t device, unsigned long long total_free_used[3]) {
  total_free_used[0] = device >= kMigHandle ? 5000000000 : 40000000000;
  total_free_used[1] = total_free_used[2] = 1;
  return kSuccess;
}

int nvmlDeviceGetCudaComputeCapability(intptr_t device, int* major, int* minor) {
  *major = variant("volta") ? 7 : 8;
  *minor = variant("volta") ? 0 : 6;
  return device >= kMigHandle ? kNotSupported : kSuccess;
}

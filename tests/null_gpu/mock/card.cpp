#include "card.h"

#include <cuda.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace null_gpu {
namespace {

constexpr std::size_t kMiB = 1 << 20;
constexpr std::array<Card, 4> kCards = {{
    {75, "Tesla T4", 15360 * kMiB, 40, 1024, 16, 64 << 10, 64 << 10, 4 << 20},
    {80, "NVIDIA A100-SXM4-40GB", 40960 * kMiB, 108, 2048, 32, 164 << 10, 163 << 10, 40 << 20},
    {86, "NVIDIA GeForce RTX 3090", 24576 * kMiB, 82, 1536, 16, 100 << 10, 99 << 10, 6 << 20},
    {90, "NVIDIA H100 80GB HBM3", 81559 * kMiB, 132, 2048, 32, 228 << 10, 227 << 10, 50 << 20},
}};

[[noreturn]] void reject(const char* advice) {
  std::fprintf(stderr, "null GPU: %s\n", advice);
  std::_Exit(2);
}

const Card& choose_card() {
  const char* wanted = std::getenv("NULL_GPU_CARD");
  if (wanted == nullptr) return kCards.back();
  for (const Card& kind : kCards) {
    if ("sm" + std::to_string(kind.capability) == wanted) return kind;
  }
  reject("NULL_GPU_CARD must be sm75, sm80, sm86 or sm90");
}

int choose_count() {
  const char* wanted = std::getenv("NULL_GPU_COUNT");
  if (wanted == nullptr) return 1;
  for (int count = 1; count <= kMostCards; ++count) {
    if (std::to_string(count) == wanted) return count;
  }
  reject("NULL_GPU_COUNT must be a number from 1 to 16");
}

}  // namespace

const Card& card() {
  static const Card& chosen = choose_card();
  return chosen;
}

int card_count() {
  static const int count = choose_count();
  return count;
}

std::array<unsigned char, 16> uuid_of(int index) {
  std::array<unsigned char, 16> bytes{};
  std::ranges::fill(bytes, 0xa0 + index);
  return bytes;
}

std::string uuid_text(int index) {
  std::string text = "GPU";
  const auto bytes = uuid_of(index);
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    for (const int digit : {bytes[i] / 16, bytes[i] % 16}) text += "0123456789abcdef"[digit];
  }
  return text;
}

std::optional<int> card_attribute(int attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return kMostThreadsPerBlock;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
      return kLargestBlock[attribute - CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X];
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
      return kLargestGrid[attribute - CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X];
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
      return kDefaultSharedBytes;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return card().most_shared_bytes;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
      return card().shared_bytes_per_multiprocessor;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
      return 32;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR:
      return 65536;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return card().multiprocessors;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
      return card().threads_per_multiprocessor;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR:
      return card().blocks_per_multiprocessor;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
      return card().l2_bytes;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return card().capability / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return card().capability % 10;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
      return 1;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED:
      return 0;
    // Only shown to the user, and the same on every GPU.
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE:
      return 1000000;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH:
      return 256;
    default:
      return std::nullopt;
  }
}

}  // namespace null_gpu

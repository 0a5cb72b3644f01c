#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>

namespace null_gpu {

inline constexpr int kDriverCudaVersion = 13000;
inline constexpr int kMostCards = 16;
inline constexpr int kMostThreadsPerBlock = 1024;
inline constexpr int kDefaultSharedBytes = 48 << 10;
inline constexpr std::array<int, 3> kLargestBlock = {1024, 1024, 64};
inline constexpr std::array<int, 3> kLargestGrid = {2147483647, 65535, 65535};

struct Card {
  int capability;  // 86 for sm86.
  const char* name;
  std::size_t memory_bytes;
  int multiprocessors;
  int threads_per_multiprocessor;
  int blocks_per_multiprocessor;
  int shared_bytes_per_multiprocessor;
  int most_shared_bytes;  // What a block may opt in to.
  int l2_bytes;
};

/// The GPU model that NULL_GPU_CARD names. All of a node's GPUs are alike.
const Card& card();
/// NULL_GPU_COUNT, whatever CUDA_VISIBLE_DEVICES hides.
int card_count();

std::array<unsigned char, 16> uuid_of(int index);
/// As NVML spells it.
std::string uuid_text(int index);

/// The runtime and the driver number their attributes alike.
std::optional<int> card_attribute(int attribute);

}  // namespace null_gpu

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

// The GPUs that `train plan --gpus` knows by name.

namespace lockstep {

struct GpuModel {
  std::string_view name;
  /// What the driver calls it.
  std::string_view product;
  /// As `nvidia-smi` reports it.
  std::int64_t memory_mib = 0;
  /// The bus bandwidth of NCCL's all-gather inside a node, in GB/s.
  double link_gbps = 0;
  /// 80 for sm80.
  int compute_capability = 0;
};

std::span<const GpuModel> gpu_models();

/// `8xH100`, `4x48GB`, or one GPU without a count.
struct GpuRequest {
  int count = 1;
  /// As it is printed.
  std::string name;
  std::int64_t memory_bytes = 0;
  /// Null if only the memory is given.
  const GpuModel* model = nullptr;
};

std::optional<GpuRequest> parse_gpu_request(std::string_view text);

}  // namespace lockstep

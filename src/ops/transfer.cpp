#include "lockstep/ops/transfer.h"

#include <ATen/ops/empty.h>

#include <algorithm>

namespace lockstep {

at::Tensor staging_tensor(std::int64_t size, at::ScalarType dtype, at::Device device) {
  return at::empty({size}, at::dtype(dtype).pinned_memory(!device.is_cpu()));
}

at::Tensor upload_bytes(std::span<const std::byte> bytes, at::ScalarType dtype, at::Device device) {
  const auto size = static_cast<std::int64_t>(bytes.size() / c10::elementSize(dtype));
  const at::Tensor staged = staging_tensor(size, dtype, device);
  std::ranges::copy(bytes, bytes_of(staged).begin());
  // LibTorch does not reuse a pinned block until the copy from it is done.
  return staged.to(device, dtype, /*non_blocking=*/true);
}

std::vector<float> download_floats(const at::Tensor& tensor) {
  const at::Tensor host = tensor.to(at::kCPU, at::kFloat).contiguous();
  const float* first = host.const_data_ptr<float>();
  return {first, first + host.numel()};
}

}  // namespace lockstep

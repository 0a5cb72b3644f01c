#pragma once

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <span>
#include <vector>

namespace lockstep {

/// A flat host tensor, pinned when `device` is a GPU so that copies to and from it do not block.
at::Tensor staging_tensor(std::int64_t size, at::ScalarType dtype, at::Device device);

/// The bytes of a contiguous host tensor.
inline std::span<std::byte> bytes_of(const at::Tensor& tensor) {
  return {static_cast<std::byte*>(tensor.data_ptr()), tensor.nbytes()};
}

at::Tensor upload_bytes(std::span<const std::byte> bytes, at::ScalarType dtype, at::Device device);

/// Queues a copy to the device and returns at once.
template <class T>
at::Tensor upload(const std::vector<T>& values, at::Device device) {
  return upload_bytes(std::as_bytes(std::span(values)), c10::CppTypeToScalarType<T>::value, device);
}

/// Blocks until the device has computed the tensor.
std::vector<float> download_floats(const at::Tensor& tensor);

}  // namespace lockstep

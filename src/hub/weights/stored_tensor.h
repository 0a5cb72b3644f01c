#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "lockstep/hub/weights.h"

namespace lockstep {

/// Where a tensor lies in its file. All of it has been checked to lie inside the file.
struct StoredTensor {
  TensorInfo info;
  /// Of the first element, in bytes.
  std::uint64_t offset = 0;
  /// In elements. Empty when the tensor is row-major without gaps.
  std::vector<std::int64_t> strides;
};

struct DtypeFacts {
  Dtype dtype;
  std::size_t size;
  std::string_view safetensors_name;
  std::string_view torch_storage;
};

/// In the order of the enumerators.
std::span<const DtypeFacts> all_dtypes();
const DtypeFacts& facts_of(Dtype dtype);

inline constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;
/// In one file.
inline constexpr std::size_t kMaxTensors = 100'000;
inline constexpr std::size_t kMaxNameBytes = 1024;
inline constexpr std::size_t kMaxDimensions = 16;
/// Low enough that sizes in bytes cannot overflow.
inline constexpr std::int64_t kMaxElements = std::uint64_t{1} << 48U;

// These throw FormatError.

void check_name(std::string_view name);
void check_tensor_count(std::size_t count);
void check_dimension_count(std::string_view name, std::size_t count);
void check_shape(const TensorInfo& tensor);
std::vector<StoredTensor> list_safetensors(std::string_view file);
/// What `torch.save` writes, as a zip archive or in the format from before PyTorch 1.6.
std::vector<StoredTensor> list_torch_file(std::string_view file);

}  // namespace lockstep

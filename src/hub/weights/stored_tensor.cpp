#include "stored_tensor.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

#include "cursor.h"

namespace lockstep {
namespace {

constexpr auto kDtypes = std::to_array<DtypeFacts>({
    {Dtype::kF64, 8, "F64", "DoubleStorage"},
    {Dtype::kF32, 4, "F32", "FloatStorage"},
    {Dtype::kF16, 2, "F16", "HalfStorage"},
    {Dtype::kBF16, 2, "BF16", "BFloat16Storage"},
    {Dtype::kI64, 8, "I64", "LongStorage"},
    {Dtype::kI32, 4, "I32", "IntStorage"},
    {Dtype::kI16, 2, "I16", "ShortStorage"},
    {Dtype::kI8, 1, "I8", "CharStorage"},
    {Dtype::kU8, 1, "U8", "ByteStorage"},
    {Dtype::kBool, 1, "BOOL", "BoolStorage"},
});

}  // namespace

std::span<const DtypeFacts> all_dtypes() { return kDtypes; }

const DtypeFacts& facts_of(Dtype dtype) { return kDtypes.at(static_cast<std::size_t>(dtype)); }

std::size_t dtype_size(Dtype dtype) { return facts_of(dtype).size; }

std::int64_t TensorInfo::elements() const {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies<>());
}

void check_name(std::string_view name) {
  if (name.size() > kMaxNameBytes) {
    throw FormatError("the name {:?}... is longer than the limit of {} bytes", name.substr(0, 40),
                      kMaxNameBytes);
  }
}

void check_tensor_count(std::size_t count) {
  if (count > kMaxTensors) {
    throw FormatError("it has more tensors than the limit of {}", kMaxTensors);
  }
}

void check_dimension_count(std::string_view name, std::size_t count) {
  if (count > kMaxDimensions) {
    throw FormatError("tensor {} has more dimensions than the limit of {}", name, kMaxDimensions);
  }
}

void check_shape(const TensorInfo& tensor) {
  check_dimension_count(tensor.name, tensor.shape.size());
  std::int64_t room = kMaxElements;
  for (const std::int64_t size : tensor.shape) {
    if (size < 0 || size > room) {
      throw FormatError("tensor {} has the impossible shape {}; the limit is 2^48 elements",
                        tensor.name, tensor.shape);
    }
    room /= std::max<std::int64_t>(size, 1);
  }
}

}  // namespace lockstep

// Opens the files as a model folder and reads both ends of every tensor.

#include <stdexcept>

#include "fuzz_input.h"
#include "lockstep/hub/weights.h"

namespace lockstep::testing {
namespace {

void read_ends(const Weights& weights, const TensorInfo& tensor) {
  // With a stride of 0, a few bytes stand for a tensor of any size.
  const std::int64_t count = std::min<std::int64_t>(tensor.elements(), 64);
  const auto size = static_cast<std::int64_t>(dtype_size(tensor.dtype));
  std::vector<std::byte> bytes(count * size);
  std::vector<float> floats(count);
  for (const std::int64_t first : {std::int64_t{0}, tensor.elements() - count}) {
    try {
      weights.read_bytes(tensor.name, first * size, bytes);
      if (tensor.dtype <= Dtype::kBF16) weights.read_floats(tensor.name, first, floats);
    } catch (const InputError& error) {
      throw std::logic_error(fmt::format("a listed tensor cannot be read: {}", error.what()));
    }
  }
}

void read_weights(const FuzzInput& input) {
  const Weights weights = Weights::open_folder(input.folder.path());
  for (const auto& [name, tensor] : weights.tensors()) read_ends(weights, tensor);
}

}  // namespace
}  // namespace lockstep::testing

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return lockstep::testing::fuzz(data, size, lockstep::testing::read_weights);
}

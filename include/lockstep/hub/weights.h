#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace lockstep {

enum class Dtype { kF64, kF32, kF16, kBF16, kI64, kI32, kI16, kI8, kU8, kBool };

std::size_t dtype_size(Dtype dtype);

struct TensorInfo {
  std::string name;
  Dtype dtype = Dtype::kF32;
  std::vector<std::int64_t> shape;

  [[nodiscard]] std::int64_t elements() const;
};

/// The tensors of a model folder or of one file. Reads go straight to the caller's buffer, so
/// loading adds nothing to the process's resident size. Every failure throws InputError.
class Weights {
 public:
  /// `model.safetensors` or `pytorch_model.bin` (zip or legacy), whole or sharded.
  static Weights open_folder(const std::filesystem::path& folder);
  static Weights open_safetensors(const std::filesystem::path& file);
  /// One file that `torch.save` wrote.
  static Weights open_torch_file(const std::filesystem::path& file);

  Weights(Weights&&) noexcept;
  Weights& operator=(Weights&&) noexcept;
  ~Weights();

  /// The file to name in messages.
  [[nodiscard]] const std::filesystem::path& source() const;
  [[nodiscard]] const std::map<std::string, TensorInfo>& tensors() const;

  /// Reads row-major elements starting at index `first`, converted from any floating-point dtype.
  void read_floats(const std::string& name, std::int64_t first, std::span<float> out) const;
  /// Reads row-major bytes starting at `offset`, without conversion.
  void read_bytes(const std::string& name, std::int64_t offset, std::span<std::byte> out) const;

 private:
  struct Index;
  explicit Weights(std::unique_ptr<Index> index);

  std::unique_ptr<Index> index_;
};

/// The bytes that start a safetensors file. The tensors' data follows, in this order, with no gaps.
std::string safetensors_header(std::span<const TensorInfo> tensors);
/// The same with more entries in `__metadata__`.
std::string safetensors_header_with(std::span<const TensorInfo> tensors,
                                    const std::map<std::string, std::string>& metadata);
/// An entry of a file's `__metadata__`; empty if it has none or cannot be read.
std::optional<std::string> safetensors_metadata(const std::filesystem::path& file,
                                                const std::string& key);

}  // namespace lockstep

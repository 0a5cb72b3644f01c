#pragma once

#include <memory>
#include <span>
#include <string_view>

namespace lockstep::data {

/// Unpacks zstd, bzip2 or xz. Streams may follow each other, as in files that were concatenated.
class Decompressor {
 public:
  /// For data that starts with these bytes; null if it is in none of the three formats.
  static std::unique_ptr<Decompressor> recognise(std::string_view head);

  virtual ~Decompressor() = default;
  [[nodiscard]] virtual std::string_view name() const = 0;
  /// Takes bytes off the front of `in`, which is empty only at the end of the file. Returns how
  /// many it wrote. Its InputError completes "the data is".
  virtual std::size_t unpack(std::string_view& in, std::span<char> out) = 0;
  /// Whether the data may end here.
  [[nodiscard]] virtual bool is_complete() const = 0;
};

}  // namespace lockstep::data

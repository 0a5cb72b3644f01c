#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

#include "lockstep/base/error.h"

namespace lockstep {

static_assert(std::endian::native == std::endian::little, "weight files are little-endian");

/// A malformed weight file. The caller adds the file's name to the message.
class FormatError : public Error {
 public:
  using Error::Error;
};

/// Reads forward through a file's bytes, and never past their end.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes, std::uint64_t position = 0) : bytes_(bytes) {
    take(position);
  }

  [[nodiscard]] std::uint64_t position() const { return position_; }
  [[nodiscard]] std::string_view rest() const { return bytes_.substr(position_); }

  std::string_view take(std::uint64_t count) {
    if (count > rest().size()) {
      throw FormatError("it is truncated or corrupt; download or copy it again");
    }
    position_ += count;
    return bytes_.substr(position_ - count, count);
  }

  template <class Integer>
  Integer read() {
    std::array<char, sizeof(Integer)> bytes{};
    take(bytes.size()).copy(bytes.data(), bytes.size());
    return std::bit_cast<Integer>(bytes);
  }

 private:
  std::string_view bytes_;
  std::size_t position_ = 0;
};

}  // namespace lockstep

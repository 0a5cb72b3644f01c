#include "byte_level.h"

#include <array>

#include "../unicode/unicode.h"

namespace lockstep::text {
namespace {

// Printable Latin-1 stands for itself; the other bytes take the code points from 256 on.
constexpr auto kBytesToUnicode = [] {
  std::array<char32_t, 256> chars{};
  char32_t spare = 256;
  for (char32_t byte = 0; byte < chars.size(); ++byte) {
    const bool printable = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
    chars[byte] = printable ? byte : spare++;
  }
  return chars;
}();

}  // namespace

void append_byte_level_chars(std::string& out, std::string_view bytes) {
  for (const char byte : bytes)
    append_character(out, kBytesToUnicode[static_cast<unsigned char>(byte)]);
}

std::string bytes_from_byte_level_chars(std::string_view chars) {
  std::string bytes;
  for (std::size_t offset = 0; offset < chars.size();) {
    const auto byte = std::ranges::find(kBytesToUnicode, next_character(chars, offset));
    if (byte == kBytesToUnicode.end()) return std::string(chars);
    bytes += static_cast<char>(byte - kBytesToUnicode.begin());
  }
  return bytes;
}

}  // namespace lockstep::text

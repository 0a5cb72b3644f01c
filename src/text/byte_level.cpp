#include "byte_level.h"

#include <array>

#include "unicode.h"

namespace lockstep::text {
namespace {

// Printable Latin-1 stands for itself; the other bytes take the code points from 256 on.
constexpr auto kLetters = [] {
  std::array<char32_t, 256> letters{};
  char32_t spare = 256;
  for (char32_t byte = 0; byte < letters.size(); ++byte) {
    const bool printable = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
    letters[byte] = printable ? byte : spare++;
  }
  return letters;
}();

}  // namespace

void append_byte_letters(std::string& out, std::string_view bytes) {
  for (const char byte : bytes) append_character(out, kLetters[static_cast<unsigned char>(byte)]);
}

std::string bytes_from_letters(std::string_view letters) {
  std::string bytes;
  for (std::size_t offset = 0; offset < letters.size();) {
    const auto byte = std::ranges::find(kLetters, next_character(letters, offset));
    if (byte == kLetters.end()) return std::string(letters);
    bytes += static_cast<char>(byte - kLetters.begin());
  }
  return bytes;
}

}  // namespace lockstep::text

#pragma once

#include <string>
#include <string_view>

// Byte-level BPE represents each byte as one printable character (GPT-2's `bytes_to_unicode`).
namespace lockstep::text {

void append_byte_level_chars(std::string& out, std::string_view bytes);

/// The inverse mapping. Returns `chars` unchanged if it has a character outside the byte alphabet.
std::string bytes_from_byte_level_chars(std::string_view chars);

}  // namespace lockstep::text

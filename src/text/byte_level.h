#pragma once

#include <string>
#include <string_view>

// GPT-2's vocabularies spell each byte as one printable character.
namespace lockstep::text {

void append_byte_letters(std::string& out, std::string_view bytes);

/// The bytes that `letters` spells; `letters` itself when it holds any other character.
std::string bytes_from_letters(std::string_view letters);

}  // namespace lockstep::text

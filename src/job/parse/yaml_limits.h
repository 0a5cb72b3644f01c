#pragma once

#include <yaml-cpp/exceptions.h>

#include <string>

namespace lockstep {

/// A size or nesting limit is exceeded. The YAML itself may be valid.
struct LimitError : YAML::ParserException {
  using ParserException::ParserException;
};

/// Parses the text without loading it. Throws LimitError, or yaml-cpp's own errors.
void check_yaml(const std::string& text);

}  // namespace lockstep

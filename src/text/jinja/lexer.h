#pragma once

#include "value.h"

namespace lockstep::jinja {

struct Token {
  enum class Type { kText, kLiteral, kName, kSymbol, kEnd };  // Delimiters are symbols.
  Type type;
  int line;
  std::string spelling;  // Of a name or a symbol.
  Value value;           // Of text or a literal.
};

/// Applies whitespace control, drops comments, and ends with a token of type kEnd.
std::vector<Token> tokenize(std::string_view source);

}  // namespace lockstep::jinja

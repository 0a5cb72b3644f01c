// Renders the input as a template. What follows a line `==>` is JSON, for the variables.

#include <stdexcept>

#include "fuzz_input.h"
#include "lockstep/text/detail/jinja.h"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using lockstep::jinja::Value;
  // Low, so that inputs which reach them stay quick.
  constexpr lockstep::jinja::Limits kLimits{20'000, 1U << 16U, 1U << 20U};
  constexpr std::tm kNow{6, 5, 14, 9, 2, 125, 0, 67};
  const auto parts =
      lockstep::testing::split({reinterpret_cast<const char*>(data), size}, "\n==>\n");
  const Value variables = Value::parse_json(parts.back()).value_or(Value());
  if (const std::string json = variables.to_json();
      Value::parse_json(json).value().to_json() != json) {
    throw std::logic_error("JSON changes when it is read again");
  }
  std::string text;
  try {
    const lockstep::jinja::Template compiled(parts.front(), "fuzz");
    text = compiled.render(variables.dict() ? *variables.dict() : Value::Dict(), kNow, kLimits);
  } catch (const lockstep::jinja::TemplateError&) {
    return 0;
  }
  std::ignore = Value(text);  // This throws unless the text is UTF-8.
  return 0;
}

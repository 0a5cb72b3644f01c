#include "number.h"

#include <cmath>
#include <string>

#include "lockstep/base/strings.h"
#include "unicode.h"

namespace lockstep::data {

std::optional<double> parse_number(std::string_view text, bool decimal_commas) {
  constexpr std::string_view kMinusSign = "\u2212";
  std::string number(strip(text));
  if (number.starts_with(kMinusSign)) number.replace(0, kMinusSign.size(), 1, '-');
  if (number.starts_with('+')) number.erase(0, 1);
  if (const auto comma = number.find(','); comma != std::string::npos) {
    const bool may_be_thousands =
        number.size() - comma == 4 && number.find_first_not_of("-0") < comma;
    if (may_be_thousands && !decimal_commas) return std::nullopt;
    number[comma] = '.';
  }
  const auto value = parse_exact<double>(number);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

}  // namespace lockstep::data

#include "html.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "lockstep/report/format.h"

namespace lockstep {
namespace {

std::string valid_utf8(std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; })) return std::string(text);
  using Json = nlohmann::json;
  return Json::parse(Json(text).dump(-1, ' ', false, Json::error_handler_t::replace))
      .get<std::string>();
}

}  // namespace

std::string Html::escaped(std::string_view text) {
  constexpr unsigned kControlPictures = 0x2400;
  std::string result;
  for (const char c : valid_utf8(text)) {
    const unsigned byte = static_cast<unsigned char>(c);
    if (c == '&' || c == '<' || c == '>' || c == '"' || c == '\'') {
      result += fmt::format("&#{};", byte);
    } else if (byte < ' ' && c != '\n' && c != '\t') {
      result += fmt::format("&#{};", kControlPictures + byte);
    } else {
      result += c;
    }
  }
  return result;
}

std::string format_metric(double value) {
  if (std::isnan(value)) return "undefined";
  if (std::abs(value) >= 1e4 && std::abs(value) < 1e12)
    return (value < 0 ? "-" : "") + format_count(std::llround(std::abs(value)));
  return std::abs(value) < 1e-3 && value != 0 ? fmt::format("{:.2e}", value)
                                              : fmt::format("{:.5g}", value);
}

}  // namespace lockstep

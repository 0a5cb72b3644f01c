#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>

namespace lockstep::data {

/// A record as Python's `json` writes it, turned into JSON.
struct WithoutPythonNumbers {
  /// With `null` for `NaN`, `Infinity` and `-Infinity`.
  std::string json;
  /// The word that was replaced, by the position of the record's value that is or contains it.
  std::map<std::size_t, std::string_view> replaced;
};

WithoutPythonNumbers replace_python_numbers(std::string_view record);

}  // namespace lockstep::data

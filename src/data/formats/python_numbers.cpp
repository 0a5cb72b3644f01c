#include "python_numbers.h"

#include <algorithm>
#include <array>

#include "../io/input_error.h"

namespace lockstep::data {

WithoutPythonNumbers replace_python_numbers(std::string_view record) {
  static constexpr std::array<std::string_view, 3> kWords = {"NaN", "Infinity", "-Infinity"};
  WithoutPythonNumbers result;
  std::size_t position = 0;
  int depth = 0;
  while (!record.empty()) {
    const auto* word =
        std::ranges::find_if(kWords, [&](std::string_view one) { return record.starts_with(one); });
    if (word != kWords.end()) {
      result.json += "null";
      if (position < kMaxColumns) result.replaced.emplace(position, *word);
      record.remove_prefix(word->size());
      continue;
    }
    const char c = record[0];
    std::size_t length = 1;
    if (c == '"') {
      while (length < record.size() && record[length] != '"')
        length += record[length] == '\\' ? 2 : 1;
      length = std::min(length + 1, record.size());
    }
    if (c == '{' || c == '[') ++depth;
    if (c == '}' || c == ']') --depth;
    if (c == ',' && depth == 1) ++position;
    result.json += record.substr(0, length);
    record.remove_prefix(length);
  }
  return result;
}

}  // namespace lockstep::data

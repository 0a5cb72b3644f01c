#include "wrapped_data.h"

#include <algorithm>

#include "../strings/unicode.h"
#include "input_error.h"
#include "lockstep/base/strings.h"
#include "text_source.h"

namespace lockstep::data {

std::int64_t reject_html_or_code_fence(const TextFile& file) {
  // By pieces, since a JSON file of any size may be a single line.
  TextSource source(file);
  std::int64_t line = 1;
  for (std::string piece; source.read(piece); piece.clear()) {
    const std::string_view text = strip(piece);
    line += std::count(piece.begin(), piece.begin() + (text.data() - piece.data()), '\n');
    if (text.empty()) continue;
    const std::string start = ascii_lower(text.substr(0, 16));
    if (start.starts_with("```")) {
      fail_at(file.path, line, "remove the Markdown code fence (```) around the data");
    }
    if (start.starts_with("<!doctype html") || start.starts_with("<?xml")) {
      fail_at(file.path, line,
              "this is a web page or XML, not records; download the raw file, or save it as CSV");
    }
    break;
  }
  return line;
}

}  // namespace lockstep::data

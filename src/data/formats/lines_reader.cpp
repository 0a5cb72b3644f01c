#include "../io/line_reader.h"
#include "../strings/unicode.h"
#include "record_reader.h"

namespace lockstep::data {

void read_lines(const TextFile& file, bool keeps_blank, const RecordSink& sink) {
  LineReader lines(file);
  std::int64_t passed = 0;
  for (std::string_view line; lines.next(line);) {
    if (is_blank(line)) continue;
    while (keeps_blank && ++passed < lines.number()) sink({.cells = {""}, .line = passed});
    sink({.cells = {std::string(line)}, .line = lines.number()});
  }
}

}  // namespace lockstep::data

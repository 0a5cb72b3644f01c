#include "lockstep/data/lines.h"

#include <spdlog/spdlog.h>

#include <fstream>

#include "line_reader.h"

namespace lockstep {

void for_each_line(const fs::path& path, const std::string& encoding, const Heartbeat& heartbeat,
                   const std::function<void(std::int64_t, std::string_view)>& visit) {
  if (fs::is_other(path)) {
    std::ifstream pipe(path);
    std::int64_t number = 0;
    for (std::string line; std::getline(pipe, line); heartbeat()) visit(++number, line);
    return;
  }
  data::Notes notes;
  data::LineReader reader(data::identify_text(path, encoding, heartbeat, notes));
  for (const std::string& note : notes) spdlog::warn("{}: {}", path.string(), note);
  for (std::string_view line; reader.next(line); heartbeat()) visit(reader.number(), line);
}

}  // namespace lockstep

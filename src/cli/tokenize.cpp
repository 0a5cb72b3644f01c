#include <fstream>
#include <nlohmann/json.hpp>

#include "commands.h"
#include "lockstep/base/error.h"
#include "lockstep/base/files.h"
#include "lockstep/models/source.h"

namespace lockstep {
namespace {

using nlohmann::json;

/// Empty where the line is neither a string nor a pair of them.
std::optional<std::vector<TokenId>> encode_line(const std::string& line, const Tokenizer& tokenizer,
                                                const Job& job) {
  const json value = json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (value.is_string()) return tokenizer.encode_with_template(value.get_ref<const std::string&>());
  if (!value.is_array() || value.size() != 2 || !value[0].is_string() || !value[1].is_string())
    return std::nullopt;
  return tokenizer
      .encode_pair(value[0].get_ref<const std::string&>(), value[1].get_ref<const std::string&>(),
                   job.text.max_length)
      .ids;
}

}  // namespace

int run_tokenize(World& world, const Job& job, const Environment& environment) {
  if (!world.is_root()) return kExitDone;
  const Tokenizer tokenizer = open_tokenizer(job.model, environment, world.heartbeat());
  std::ifstream input(job.input_file);
  if (!input || fs::is_directory(job.input_file))
    throw InputError("input_file: cannot read {}", job.input_file.string());
  std::int64_t number = 0;
  for (std::string line; std::getline(input, line); world.beat()) {
    ++number;
    if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
    const auto ids = encode_line(line, tokenizer, job);
    if (!ids) {
      throw InputError(
          "{}, line {}: expected a JSON string or a pair of them, [\"a\", \"b\"], in UTF-8",
          job.input_file.string(), number);
    }
    print_result(world, json(*ids).dump());
  }
  return kExitDone;
}

}  // namespace lockstep

#include <nlohmann/json.hpp>

#include "commands.h"
#include "lockstep/base/error.h"
#include "lockstep/data/lines.h"
#include "lockstep/models/source.h"

namespace lockstep {
namespace {

using nlohmann::json;

/// Empty where the line is neither a string nor a pair of them.
std::optional<std::vector<TokenId>> encode_line(std::string_view line, const Tokenizer& tokenizer,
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
  const Tokenizer tokenizer = open_tokenizer(job.model, job.data, environment, world.heartbeat());
  for_each_line(job.input_file, job.data.encoding, world.heartbeat(),
                [&](std::int64_t number, std::string_view line) {
                  if (line.find_first_not_of(" \t\r") == std::string_view::npos) return;
                  const auto ids = encode_line(line, tokenizer, job);
                  if (!ids) {
                    throw InputError(
                        R"({}, line {}: expected a JSON string or a pair of them, ["a", "b"])",
                        job.input_file.string(), number);
                  }
                  print_result(world, json(*ids).dump());
                });
  return kExitDone;
}

}  // namespace lockstep

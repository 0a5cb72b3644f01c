#include "flags.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>

#include "../schema/trainer_flags.h"
#include "lockstep/base/error.h"

namespace lockstep {
namespace {

namespace po = boost::program_options;

/// Groups each flag with the arguments after it. Short options are off, so `-1` is a plain value.
std::vector<po::option> tokenize(std::span<const std::string> arguments) {
  Words words;
  for (const std::string& argument : arguments) {
    // Boost refuses `--key=`, which unsets the key.
    const bool unsets = argument.starts_with("--") && argument.find('=') == argument.size() - 1;
    words.push_back(argument.substr(0, argument.size() - (unsets ? 1 : 0)));
    if (unsets) words.emplace_back();
  }
  po::options_description any_flag;
  any_flag.add_options()("*", po::value<Words>()->multitoken()->zero_tokens());
  namespace style = po::command_line_style;
  try {
    return po::command_line_parser(words)
        .options(any_flag)
        .style(style::allow_long + style::long_allow_adjacent + style::long_allow_next)
        .run()
        .options;
  } catch (const po::error& error) {
    throw InputError("cannot read the command line: {}", error.what());
  }
}

bool looks_like_job_file(std::string_view word) {
  return word.ends_with(".yaml") || word.ends_with(".yml");
}

/// Removes a trailing job file from a flag's arguments, as in `--bf16 job.yaml`.
std::optional<std::string> take_job_file(Setting& flag, const Key* key) {
  const bool needs_no_value = key == nullptr || key->field.content == Content::kSwitch;
  const std::size_t own = needs_no_value ? 0 : 1;
  if (flag.words.size() <= own || !looks_like_job_file(flag.words.back())) return std::nullopt;
  std::string file = std::move(flag.words.back());
  flag.words.pop_back();
  return file;
}

/// Turns Trainer's `--no_key` into `--key false`.
void expand_negation(Setting& flag, std::span<const Key> keys) {
  constexpr std::string_view kPrefix = "no_";
  if (!flag.name.starts_with(kPrefix) || !flag.words.empty()) return;
  const std::string name = flag.name.substr(kPrefix.size());
  const Key* key = find_key(keys, name);
  if (key != nullptr ? key->field.bare : is_trainer_flag(name)) flag = {name, {"false"}};
}

}  // namespace

Arguments read_arguments(std::span<const std::string> arguments, std::span<const Key> keys) {
  Arguments result;
  for (po::option& option : tokenize(arguments)) {
    if (option.position_key >= 0) {
      result.positional.push_back(option.value.front());
      continue;
    }
    Setting flag{std::move(option.string_key), std::move(option.value)};
    std::ranges::replace(flag.name, '-', '_');
    if (auto file = take_job_file(flag, find_key(keys, flag.name))) {
      result.positional.push_back(std::move(*file));
    }
    expand_negation(flag, keys);
    // Release 0.1.0 ignored it, with any number of words.
    if (flag.name == "run_name") flag.words = {fmt::format("{}", fmt::join(flag.words, " "))};
    result.flags.push_back(std::move(flag));
  }
  return result;
}

}  // namespace lockstep

#include "lockstep/job/command_line.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "apply.h"
#include "flags.h"
#include "lockstep/base/error.h"
#include "rules.h"
#include "yaml.h"

namespace lockstep {
namespace {

// In the order of the enumerators.
constexpr auto kCommands = std::to_array<std::string_view>(
    {"train", "eval", "score", "generate", "tokenize", "doctor", "help", "version"});

/// Takes the command off the front of `words`, if it is there.
Command take_command(Words& words) {
  if (words.empty()) return Command::kTrain;
  const auto* found = std::ranges::find(kCommands, words.front());
  if (found != kCommands.end()) {
    words.erase(words.begin());
    return static_cast<Command>(found - kCommands.begin());
  }
  std::error_code ignored;
  const auto guess = nearest(words.front() == "evaluate" ? "eval" : words.front(), kCommands);
  if (guess && !std::filesystem::is_regular_file(words.front(), ignored)) {
    throw InputError("'{}' is neither a command nor a job file; did you mean `train {}`?",
                     words.front(), *guess);
  }
  return Command::kTrain;
}

std::vector<Setting> read_optional_job_file(const Words& words, const Environment& environment) {
  for (const std::string& word : words) {
    if (word.starts_with('-')) throw InputError("'{}': flags start with two dashes", word);
  }
  if (words.size() > 1) {
    throw InputError("'{}' follows the job file {}; give one job file, and keys as --key value",
                     words[1], words[0]);
  }
  if (words.empty()) return {};
  return read_job_file(expand_home(words.front(), environment));
}

}  // namespace

Invocation parse_command_line(std::span<const std::string> arguments,
                              const Environment& environment) {
  if (arguments.empty()) throw InputError("give a job file or flags; `train --help` explains");
  const auto has = [&](std::string_view word) { return std::ranges::count(arguments, word) > 0; };
  if (has("--help") || has("-h")) return {.command = Command::kHelp};
  if (has("--version")) return {.command = Command::kVersion};

  Invocation invocation;
  auto [positional, flags] = read_arguments(arguments, key_list(invocation.job));
  invocation.command = take_command(positional);
  if (invocation.command == Command::kHelp) return invocation;
  std::vector<Setting> settings = read_optional_job_file(positional, environment);
  settings.insert(settings.end(), flags.begin(), flags.end());
  apply_settings(std::move(settings), environment, invocation);
  derive_implied_keys(invocation);
  check_job(invocation);
  return invocation;
}

}  // namespace lockstep

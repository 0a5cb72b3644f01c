#include "lockstep/job/command_line.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include "lockstep/base/error.h"
#include "lockstep/job/detail/command_keys.h"
#include "parse/apply.h"
#include "parse/flags.h"
#include "parse/suggestion.h"
#include "parse/yaml.h"
#include "validate/rules.h"

namespace lockstep {
namespace {

constexpr std::array kCommands = {Command::kTrain,    Command::kEval,     Command::kScore,
                                  Command::kGenerate, Command::kTokenize, Command::kDoctor,
                                  Command::kHelp,     Command::kVersion,  Command::kPlan,
                                  Command::kPreview,  Command::kCompare};

std::optional<Command> find_command(std::string_view word) {
  const auto* found = std::ranges::find(kCommands, word, command_name);
  return found != kCommands.end() ? std::optional(*found) : std::nullopt;
}

CommandLine help_for(std::string_view word) {
  const std::optional<Command> topic = find_command(word);
  const bool has_keys = topic != Command::kHelp && topic != Command::kVersion;
  return {{.command = Command::kHelp}, {}, has_keys ? topic : std::nullopt};
}

/// Takes the command off the front of `words`, if it is there.
Command take_command(Words& words) {
  if (words.empty()) return Command::kTrain;
  if (const auto command = find_command(words.front())) {
    words.erase(words.begin());
    return *command;
  }
  std::vector<std::string_view> names;
  std::ranges::transform(kCommands, std::back_inserter(names), command_name);
  std::error_code ignored;
  const auto guess = nearest(words.front() == "evaluate" ? "eval" : words.front(), names);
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

/// In `--as_json a b`, the flag has taken the folders for its values.
Words runs_to_compare(Words runs, std::vector<Setting>& flags, const Environment& environment) {
  for (Setting& flag : flags) {
    if (flag.name != "as_json" && flag.name != "output_dir") continue;
    const bool has_value =
        !flag.words.empty() && (flag.name == "output_dir" || parse_switch(flag.words[0]));
    const auto rest = flag.words.begin() + (has_value ? 1 : 0);
    runs.insert(runs.end(), rest, flag.words.end());
    flag.words.erase(rest, flag.words.end());
  }
  if (runs.size() < 2) throw InputError("`train compare` needs the folders of two or more runs");
  for (std::string& run : runs) run = expand_home(run, environment);
  return runs;
}

}  // namespace

Job read_saved_job(const std::filesystem::path& file, TaskList tasks) {
  CommandLine saved;
  apply_settings(read_job_file(file), {}, tasks, saved);
  return saved.job;
}

Invocation parse_command_line(std::span<const std::string> arguments,
                              const Environment& environment) {
  const CommandLine parsed = parse_command_line(arguments, environment, task_kind_rules());
  return {parsed.command, parsed.job, parsed.given, parsed.notes};
}

CommandLine parse_command_line(std::span<const std::string> arguments,
                               const Environment& environment, TaskList tasks) {
  if (arguments.empty()) throw InputError("give a job file or flags; `train --help` explains");
  const auto has = [&](std::string_view word) { return std::ranges::count(arguments, word) > 0; };
  if (has("--help") || has("-h")) return help_for(arguments.front());
  if (has("--version")) return {{.command = Command::kVersion}};

  CommandLine invocation;
  auto [positional, flags] = read_arguments(arguments, key_list(invocation.job));
  invocation.command = take_command(positional);
  if (invocation.command == Command::kHelp)
    return help_for(positional.empty() ? "" : positional.front());
  if (invocation.command == Command::kCompare)
    invocation.runs = runs_to_compare(std::exchange(positional, {}), flags, environment);
  std::vector<Setting> settings = read_optional_job_file(positional, environment);
  settings.insert(settings.end(), flags.begin(), flags.end());
  apply_settings(std::move(settings), environment, tasks, invocation);
  derive_implied_keys(invocation, tasks);
  check_job(invocation, tasks);
  return invocation;
}

}  // namespace lockstep

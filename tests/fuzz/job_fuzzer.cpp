// Reads the first file as a job file. The preamble's first byte chooses the command, and each of
// its later lines is a word of the command line.

#include <array>
#include <stdexcept>

#include "fuzz_input.h"
#include "lockstep/job/command_line.h"

namespace lockstep::testing {
namespace {

/// The job.yaml in an output folder must run again as the same job.
void check_round_trip(const Job& job, const Scratch& folder, const Environment& environment) {
  const std::vector<std::string> arguments = {folder.write("saved.yaml", to_yaml(job)).string()};
  try {
    if (result_keys(parse_command_line(arguments, environment).job) == result_keys(job)) return;
  } catch (const InputError& error) {
    throw std::logic_error(fmt::format("the saved job is refused: {}", error.what()));
  }
  throw std::logic_error("the saved job is another job");
}

void read_job(const FuzzInput& input) {
  constexpr auto kCommands = std::to_array({"train", "eval", "score", "generate", "tokenize"});
  if (input.files.empty()) return;
  std::vector<std::string> arguments = {kCommands.at(input.choice(0, kCommands.size())),
                                        input.files.front().string()};
  const auto lines = split(input.preamble, "\n");
  for (const std::string_view word : std::span(lines).subspan(1)) {
    arguments.emplace_back(word.substr(0, word.find('\0')));  // As in argv.
  }
  const Environment environment(Environment::Variables{{"HOME", input.folder.path().string()}});
  const Invocation invocation = parse_command_line(arguments, environment);
  if (invocation.command == Command::kTrain) {
    check_round_trip(invocation.job, input.folder, environment);
  }
}

}  // namespace
}  // namespace lockstep::testing

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return lockstep::testing::fuzz(data, size, lockstep::testing::read_job);
}

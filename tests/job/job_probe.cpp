// Prints the job that a `train` command line describes.

#include <iostream>

#include "lockstep/base/error.h"
#include "lockstep/job/command_line.h"

int main(int argc, char** argv) try {
  using namespace lockstep;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const Invocation invocation = parse_command_line(arguments, Environment::of_this_process());
  for (const std::string& note : invocation.notes) std::cerr << note << '\n';
  std::cout << (invocation.command == Command::kHelp ? help_text() : to_yaml(invocation.job));
  return kExitDone;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return lockstep::kExitBadInput;
}

#include <string>
#include <vector>

#include "lockstep/cli/run.h"

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  return lockstep::run(arguments, *lockstep::make_accelerator());
}

#include <csignal>
#include <string>
#include <vector>

#include "lockstep/cli/run.h"

namespace {

// UCX, which Open MPI links, takes SIGHUP for its debug log as it loads, and that would hide nohup.
// The functions of .preinit_array run before any library's.
struct sigaction inherited_hang_up;

void note_hang_up(int /*argc*/, char** /*argv*/, char** /*environment*/) {
  ::sigaction(SIGHUP, nullptr, &inherited_hang_up);
}

[[gnu::used, gnu::section(".preinit_array")]] const auto kNoteHangUp = &note_hang_up;

}  // namespace

int main(int argc, char** argv) {
  ::sigaction(SIGHUP, &inherited_hang_up, nullptr);
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  return lockstep::run(arguments, *lockstep::make_accelerator());
}

#pragma once

#include <span>
#include <string>
#include <vector>

#include "keys.h"
#include "setting.h"

namespace lockstep {

struct Arguments {
  /// The command and the job file.
  Words positional;
  std::vector<Setting> flags;
};

/// Sorts a command line into flags and the rest. The keys say how many words each flag takes.
Arguments read_arguments(std::span<const std::string> arguments, std::span<const Key> keys);

}  // namespace lockstep

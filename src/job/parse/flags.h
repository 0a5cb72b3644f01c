#pragma once

#include <span>
#include <string>
#include <vector>

#include "../schema/keys.h"
#include "setting.h"

namespace lockstep {

struct Arguments {
  /// The command and the job file.
  Words positional;
  std::vector<Setting> flags;
};

/// Splits a command line into flags and positional arguments. `keys` says how many values each flag
/// takes.
Arguments read_arguments(std::span<const std::string> arguments, std::span<const Key> keys);

}  // namespace lockstep

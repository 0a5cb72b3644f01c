#pragma once

#include <gtest/gtest.h>

#include <filesystem>

namespace lockstep {}

// A name declared here hides Lockstep's, so later releases may add any name.
namespace compat {
using namespace lockstep;
namespace fs = std::filesystem;
}  // namespace compat

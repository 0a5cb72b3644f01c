#pragma once

#include <exception>

#include "lockstep/base/error.h"

namespace lockstep {

inline int exit_code_of(const std::exception& error) {
  return dynamic_cast<const InputError*>(&error) != nullptr ? kExitBadInput : kExitFailed;
}

}  // namespace lockstep

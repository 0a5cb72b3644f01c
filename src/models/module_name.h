#pragma once

#include <string>

namespace lockstep {

/// `mlp.c_fc` for the parameter `mlp.c_fc.weight`.
inline std::string module_of(const std::string& name) { return name.substr(0, name.rfind('.')); }

}  // namespace lockstep

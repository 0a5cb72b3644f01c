#pragma once

#include <string>
#include <vector>

#include "lockstep/ops/ops.h"

namespace lockstep {

struct OpCheck {
  std::string op;
  bool passed = false;
  /// The difference that was measured, or the error that the op raised.
  std::string detail;
};

/// Runs the ops that `target` will use beside their plain twins, forward and backward, on small
/// ragged inputs of its widths. An op that is its own twin is left out.
std::vector<OpCheck> check_ops(const Ops& ops, const OpsTarget& target);

void use_twin(Ops& ops, const std::string& op);

}  // namespace lockstep

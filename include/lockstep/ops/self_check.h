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

/// Compares the ops that `target` will use with their reference implementations, forward and
/// backward, on small variable-length inputs of the model's dimensions. Skips an op that already is
/// the reference implementation.
std::vector<OpCheck> check_ops(const Ops& ops, const OpsTarget& target);

/// Replaces the op of that name with its reference implementation.
void use_twin(Ops& ops, const std::string& op);

}  // namespace lockstep

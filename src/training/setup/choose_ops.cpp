#include <ATen/Context.h>
#include <spdlog/spdlog.h>

#include "lockstep/base/error.h"
#include "lockstep/training/rank.h"

namespace lockstep {

OpsTarget Rank::target(OpsTarget wanted) const {
  wanted.device = device_;
  wanted.dtype = dtype();
  wanted.compute_capability = gpu() != nullptr ? gpu()->compute_capability : 0;
  return wanted;
}

std::vector<OpCheck> Rank::check_ops_everywhere(const OpsTarget& target) const {
  // With tf32, the fast op and its reference would round differently.
  if (settings_.tf32) at::globalContext().setAllowTF32CuBLAS(false);
  std::vector<OpCheck> checks = check_ops(fast_ops(target), target);
  if (settings_.tf32) at::globalContext().setAllowTF32CuBLAS(true);
  for (OpCheck& check : checks) {
    const std::string failure =
        check.passed ? "" : fmt::format("rank {}: {}", world_->rank(), check.detail);
    for (const std::string& reported : world_->all_gather(failure)) {
      if (reported.empty()) continue;
      check = {check.op, false, reported};
      break;
    }
  }
  return checks;
}

Ops Rank::choose_ops(const OpsTarget& target) const {
  if (settings_.reference_ops) return reference_ops();
  Ops ops = fast_ops(target);
  if (device_.is_cpu() && !settings_.strict_ops) return ops;
  for (const OpCheck& check : check_ops_everywhere(target)) {
    if (check.passed) continue;
    if (settings_.strict_ops) {
      throw Error(
          "the fast {} op failed its check ({}). Without strict_ops, its reference implementation "
          "is used",
          check.op, check.detail);
    }
    spdlog::warn(
        "the fast {} op failed its check ({}); all ranks use its slower reference implementation",
        check.op, check.detail);
    use_twin(ops, check.op);
  }
  return ops;
}

}  // namespace lockstep

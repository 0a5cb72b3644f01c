#pragma once

#include "lockstep/comm/accelerator.h"
#include "lockstep/ops/ops.h"

namespace lockstep::testing {

/// On the first GPU under `launch/test.sh gpu`, and otherwise on the CPU.
inline OpsTarget test_target(at::ScalarType dtype) {
  const Environment environment = Environment::of_this_process();
  if (environment.get("LOCKSTEP_TEST_DEVICE") != "cuda") return {.dtype = dtype};
  const auto accelerator = make_accelerator();
  const Gpu gpu = visible_gpus(accelerator->inventory(), environment).at(0);
  return {accelerator->open(gpu), gpu.compute_capability, dtype};
}

inline bool lacks_type(const OpsTarget& target) {
  return !target.device.is_cpu() && target.dtype == at::kBFloat16 &&
         target.compute_capability < kAmpere;
}

}  // namespace lockstep::testing

#pragma once

#include "lockstep/training/detail/step_monitor.h"

namespace lockstep {

/// StepMonitor's public name.
class Ledger : public StepMonitor {
 public:
  using StepMonitor::StepMonitor;
};

}  // namespace lockstep

#pragma once

#include "lockstep/optim/optimizer.h"

namespace lockstep {

/// The step count and the moving averages of the squared gradients, whole on every rank.
struct AdafactorState {
  /// Of one parameter. A vector counts as one row, and has no row averages.
  struct Averages {
    at::Tensor rows, columns;
  };

  explicit AdafactorState(const Parameters& parameters);

  /// Cuts a buffer that is as long as `flat` in the same way.
  static std::vector<Averages> split(const Parameters& parameters, const at::Tensor& flat);

  at::Tensor count, flat;
  /// In the parameters' order.
  std::vector<Averages> averages;
  std::vector<StateTensor> tensors;
};

}  // namespace lockstep

#pragma once

#include <vector>

#include "lockstep/optim/state_tensor.h"

namespace lockstep {

/// Keeps fp16 gradients in range: the scale halves at each overflow and doubles after a long run
/// without one. It lives on the device, and all ranks feed it the same verdicts.
class LossScaler {
 public:
  static constexpr double kLowest = 1;
  static constexpr double kInitial = 65536;
  static constexpr int kGrowthInterval = 2000;

  /// Unless `dynamic`, the scale stays 1.
  LossScaler(bool dynamic, at::Device device);

  [[nodiscard]] const at::Tensor& scale() const { return scale_; }
  void update(const at::Tensor& skip);
  [[nodiscard]] std::vector<StateTensor> state() const;

 private:
  bool dynamic_;
  at::Tensor scale_, good_steps_;
};

}  // namespace lockstep

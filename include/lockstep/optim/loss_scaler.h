#pragma once

#include <vector>

#include "lockstep/optim/state_tensor.h"

namespace lockstep {

/// Dynamic loss scaling for fp16, like PyTorch's GradScaler: the scale halves at each overflow and
/// doubles after kGrowthInterval steps without one. The state is on the device, and all ranks pass
/// the same `skip` flag.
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

#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep {

/// Where a fused op puts the gradient of a bias or of a norm's weight.
struct GradientSlot {
  /// fp32. Undefined if the parameter is absent or frozen; its gradient is then not computed.
  at::Tensor sum;
  /// Whether to add to `sum`, which holds earlier micro-batches. Otherwise `sum` is never read.
  bool accumulate = false;

  [[nodiscard]] bool wanted() const { return sum.defined(); }
  [[nodiscard]] GradientSlot part(std::int64_t first, std::int64_t count) const {
    return wanted() ? GradientSlot{sum.narrow(0, first, count), accumulate} : GradientSlot{};
  }
  void write(const at::Tensor& gradient) const {
    if (!wanted()) return;
    if (accumulate) {
      sum.add_(gradient);
    } else {
      sum.copy_(gradient);
    }
  }
  /// A bias's gradient is the output's gradient summed over rows.
  void write_row_sum(const at::Tensor& rows) const {
    if (wanted()) write(rows.sum(0, /*keepdim=*/false, at::kFloat).view(-1));
  }
};

}  // namespace lockstep

#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep {

/// Where a fused op puts the gradient of a bias or of a norm's weight.
struct GradientSlot {
  /// fp32. Undefined where there is no such parameter, or it is frozen: nothing is computed then.
  at::Tensor sum;
  /// Whether `sum` holds earlier micro-batches. Otherwise its content is never read.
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
  /// A bias's gradient is the sum of the rows of its output's.
  void write_row_sum(const at::Tensor& rows) const {
    if (wanted()) write(rows.sum(0, /*keepdim=*/false, at::kFloat).view(-1));
  }
};

}  // namespace lockstep

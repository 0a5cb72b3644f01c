#pragma once

#include "lockstep/ops/arithmetic.h"
#include "lockstep/ops/dropout.h"

namespace lockstep::cpu {

/// Dropout for kernels that work row by row.
class RowDropout {
 public:
  explicit RowDropout(const DropoutMask& mask)
      : keys_(mask.rate > 0 ? mask.row_keys.const_data_ptr<std::int32_t>() : nullptr),
        site_(mask.site),
        rate_(arithmetic::drop_rate(mask.rate)) {}

  /// y = dropout(x) + residual. `residual` may be null.
  void apply(std::int64_t row, const float* x, const float* residual, float* y, int columns) const;

 private:
  const std::int32_t* keys_;
  std::uint32_t site_;
  arithmetic::DropRate rate_;
};

}  // namespace lockstep::cpu

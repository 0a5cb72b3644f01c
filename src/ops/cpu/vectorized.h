#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <limits>

#include "lockstep/ops/arithmetic.h"
#include "lockstep/ops/detail/gradient_slot.h"

// The compiler builds a marked function once per instruction set and the loader picks one, so one
// binary runs at full speed on every node of a mixed cluster.
#if defined(__x86_64__) && !defined(__clang__)
#define LOCKSTEP_VECTORIZED [[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")]]
#else
#define LOCKSTEP_VECTORIZED
#endif

namespace lockstep::cpu {

/// About as many elements as are worth handing to another thread.
inline constexpr std::int64_t kGrain = 16384;

inline std::int64_t row_grain(std::int64_t columns) { return (kGrain / columns) + 1; }

/// Null for an undefined tensor.
inline float* floats(const at::Tensor& tensor) {
  if (!tensor.defined()) return nullptr;
  TORCH_CHECK(tensor.is_contiguous(), "a CPU kernel needs a contiguous tensor");
  return tensor.data_ptr<float>();
}

/// A matrix with dense rows, or a vector, in fp32: the tensor itself, or a copy of a narrower one.
class WideRows {
 public:
  explicit WideRows(const at::Tensor& original) : original_(original) {
    if (!original.defined()) return;
    wide_ = original.to(at::kFloat);
    TORCH_CHECK(wide_.size(-1) == 1 || wide_.stride(-1) == 1, "a CPU kernel needs dense rows");
    data_ = wide_.data_ptr<float>();
    stride_ = wide_.stride(0);
  }

  [[nodiscard]] const at::Tensor& tensor() const { return wide_; }
  /// Null for an undefined tensor.
  [[nodiscard]] float* row(std::int64_t index, std::int64_t column = 0) const {
    return data_ != nullptr ? data_ + (index * stride_) + column : nullptr;
  }
  void write_back() const {
    if (!wide_.is_same(original_)) original_.copy_(wide_);
  }

 private:
  at::Tensor original_, wide_;
  float* data_ = nullptr;
  std::int64_t stride_ = 0;
};

inline at::Tensor zeros_for(const GradientSlot& slot) {
  return slot.wanted() ? slot.sum.new_zeros(slot.sum.sizes()) : at::Tensor();
}

LOCKSTEP_SHARED void add_row(float* sums, const float* x, std::int64_t count) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) sums[i] += x[i];
}

LOCKSTEP_SHARED float largest(const float* x, int count) {
  float top = -std::numeric_limits<float>::infinity();
#pragma omp simd reduction(max : top) simdlen(16)
  for (int i = 0; i < count; ++i) top = x[i] > top ? x[i] : top;
  return top;
}

}  // namespace lockstep::cpu

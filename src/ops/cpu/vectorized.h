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

/// The grain size for at::parallel_for: about the fewest elements that are worth a thread.
inline constexpr std::int64_t kGrain = 16384;

inline std::int64_t row_grain(std::int64_t columns) { return (kGrain / columns) + 1; }

/// Null for an undefined tensor.
inline float* floats(const at::Tensor& tensor) {
  if (!tensor.defined()) return nullptr;
  TORCH_CHECK(tensor.is_contiguous(), "a CPU kernel needs a contiguous tensor");
  return tensor.data_ptr<float>();
}

/// fp32 access to a vector, or to a matrix with contiguous rows. Other dtypes are upcast to a copy.
class Fp32Rows {
 public:
  explicit Fp32Rows(const at::Tensor& original) : original_(original) {
    if (!original.defined()) return;
    fp32_ = original.to(at::kFloat);
    TORCH_CHECK(fp32_.size(-1) == 1 || fp32_.stride(-1) == 1, "a CPU kernel needs dense rows");
    data_ = fp32_.data_ptr<float>();
    stride_ = fp32_.stride(0);
  }

  [[nodiscard]] const at::Tensor& tensor() const { return fp32_; }
  /// Null for an undefined tensor.
  [[nodiscard]] float* row(std::int64_t index, std::int64_t column = 0) const {
    return data_ != nullptr ? data_ + (index * stride_) + column : nullptr;
  }
  void write_back() const {
    if (!fp32_.is_same(original_)) original_.copy_(fp32_);
  }

 private:
  at::Tensor original_, fp32_;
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

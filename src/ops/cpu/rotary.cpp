#include "lockstep/ops/rotary.h"

#include <ATen/Parallel.h>

#include "vectorized.h"

namespace lockstep::cpu {
namespace {

LOCKSTEP_VECTORIZED void turn_row(float* x, const float* cosines, const float* sines,
                                  std::int64_t heads, std::int64_t half, float sign) {
  for (std::int64_t head = 0; head < heads; ++head, x += 2 * half) {
#pragma omp simd
    for (std::int64_t i = 0; i < half; ++i) {
      const float first = x[i];
      const float second = x[half + i];
      x[i] = (first * cosines[i]) - (second * sign * sines[i]);
      x[half + i] = (second * cosines[i]) + (first * sign * sines[i]);
    }
  }
}

}  // namespace

void rotary(const at::Tensor& x, const RotaryAngles& angles, bool back) {
  const at::Tensor wide = x.to(at::kFloat);
  float* values = floats(wide);
  const float* cosines = floats(angles.cosines);
  const float* sines = floats(angles.sines);
  const std::int64_t heads = x.size(1);
  const std::int64_t half = x.size(2) / 2;
  const std::int64_t width = heads * 2 * half;
  at::parallel_for(0, x.size(0), row_grain(width), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) {
      turn_row(values + (row * width), cosines + (row * half), sines + (row * half), heads, half,
               back ? -1 : 1);
    }
  });
  x.copy_(wide);
}

}  // namespace lockstep::cpu

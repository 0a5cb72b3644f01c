#include <ATen/Parallel.h>

#include "lockstep/ops/detail/qkv.h"
#include "vectorized.h"

namespace lockstep::cpu {
namespace {

LOCKSTEP_VECTORIZED void rotate_row(float* x, const float* cosines, const float* sines,
                                    std::int64_t heads, std::int64_t head_stride, std::int64_t half,
                                    float sign) {
  for (std::int64_t head = 0; head < heads; ++head, x += head_stride) {
#pragma omp simd
    for (std::int64_t i = 0; i < half; ++i) {
      const float first = x[i];
      const float second = x[half + i];
      x[i] = (first * cosines[i]) - (second * sign * sines[i]);
      x[half + i] = (second * cosines[i]) + (first * sign * sines[i]);
    }
  }
}

// Unlike the composed op, these apply RoPE in place in the QKV projection's output, with no copy.

Qkv forward(const Ops& ops, const QkvProblem& p) {
  if (!p.has_rope() || p.has_norm()) return composed::qkv().forward(ops, p);
  for (const at::Tensor& x : {p.projected.q, p.projected.k}) rotary(x, p.angles, /*back=*/false);
  return p.projected;
}

void backward(const Ops& ops, const QkvProblem& p, const Qkv& from, const Qkv& to,
              const QkvSlots& slots) {
  if (!p.has_rope() || p.has_norm()) return composed::qkv().backward(ops, p, from, to, slots);
  for (const at::Tensor& d : {from.q, from.k}) rotary(d, p.angles, /*back=*/true);
  composed::qkv().backward(ops, {p.projected}, from, to, slots);
}

}  // namespace

void rotary(const at::Tensor& x, const RotaryAngles& angles, bool back) {
  const Fp32Rows rows(x);
  const std::int64_t head_stride = rows.tensor().stride(1);
  const float* cosines = floats(angles.cosines);
  const float* sines = floats(angles.sines);
  const std::int64_t heads = x.size(1);
  const std::int64_t half = angles.cosines.size(1);
  const std::int64_t width = heads * 2 * half;
  at::parallel_for(0, x.size(0), row_grain(width), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) {
      rotate_row(rows.row(row), cosines + (row * half), sines + (row * half), heads, head_stride,
                 half, back ? -1 : 1);
    }
  });
  rows.write_back();
}

QkvOp qkv() { return {forward, backward}; }

}  // namespace lockstep::cpu

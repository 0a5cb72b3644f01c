#pragma once

#include <cstdint>

namespace lockstep::cpu {

/// Row-major floats, read as they are or transposed.
struct Matrix {
  float* data;
  std::int64_t row_stride;
  bool transposed = false;

  [[nodiscard]] Matrix t() const { return {data, row_stride, !transposed}; }
  [[nodiscard]] float* row(std::int64_t index) const { return data + (index * row_stride); }
  [[nodiscard]] Matrix from_row(std::int64_t index) const { return {row(index), row_stride}; }
};

/// c[m, n] = alpha a[m, k] b[k, n] + beta c. LibTorch would call MKL, which uses no AVX-512 on AMD
/// processors; oneDNN does. Inside a parallel loop it stays on the calling thread.
void gemm(Matrix c, Matrix a, Matrix b, std::int64_t m, std::int64_t n, std::int64_t k, float alpha,
          float beta);

/// Whether `gemm` uses AVX-512, so that ONEDNN_MAX_CPU_ISA applies to our own kernel too.
bool gemm_uses_avx512();

}  // namespace lockstep::cpu

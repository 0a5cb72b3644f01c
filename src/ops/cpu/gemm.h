#pragma once

#include <oneapi/dnnl/dnnl.h>

#include <cstdint>

#include "lockstep/base/error.h"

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
inline void gemm(Matrix c, Matrix a, Matrix b, std::int64_t m, std::int64_t n, std::int64_t k,
                 float alpha, float beta) {
  const dnnl_status_t status =
      dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', m, n, k, alpha, a.data,
                 a.row_stride, b.data, b.row_stride, beta, c.data, c.row_stride);
  if (status == dnnl_out_of_memory) throw std::bad_alloc();
  if (status != dnnl_success) throw Error("oneDNN failed on a {} x {} x {} matmul", m, n, k);
}

}  // namespace lockstep::cpu

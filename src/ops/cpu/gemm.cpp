#include "gemm.h"

#ifdef LOCKSTEP_KIT
#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>
#else
#include <oneapi/dnnl/dnnl.h>
#endif

#include "lockstep/base/error.h"

namespace lockstep::cpu {

#ifdef LOCKSTEP_KIT  // It is for GPUs, and oneDNN would add a quarter to its size.

void gemm(Matrix c, Matrix a, Matrix b, std::int64_t m, std::int64_t n, std::int64_t k, float alpha,
          float beta) {
  const auto view = [](Matrix x, std::int64_t rows, std::int64_t columns) {
    return at::from_blob(x.data, {rows, columns},
                         {x.transposed ? 1 : x.row_stride, x.transposed ? x.row_stride : 1},
                         at::kFloat);
  };
  view(c, m, n).addmm_(view(a, m, k), view(b, k, n), beta, alpha);
}

bool gemm_uses_avx512() { return false; }

#else

void gemm(Matrix c, Matrix a, Matrix b, std::int64_t m, std::int64_t n, std::int64_t k, float alpha,
          float beta) {
  const dnnl_status_t status =
      dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', m, n, k, alpha, a.data,
                 a.row_stride, b.data, b.row_stride, beta, c.data, c.row_stride);
  if (status == dnnl_out_of_memory) throw std::bad_alloc();
  if (status != dnnl_success) throw Error("oneDNN failed on a {} x {} x {} matmul", m, n, k);
}

bool gemm_uses_avx512() {
  return (dnnl_get_effective_cpu_isa() & dnnl_cpu_isa_avx512_core) == dnnl_cpu_isa_avx512_core;
}

#endif

}  // namespace lockstep::cpu

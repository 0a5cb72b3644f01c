#pragma once

#include "gemm.h"

namespace lockstep::cpu {

/// Whether `short_gemm` supports this matmul on this CPU, and is faster than oneDNN.
bool suits_short_gemm(Matrix a, std::int64_t m, std::int64_t n, std::int64_t k);

/// c[m, n] = a[m, k] b[k, n], added to what is in `c` if `add`. For a small m: few tokens times a
/// weight matrix.
void short_gemm(Matrix c, Matrix a, Matrix b, std::int64_t m, std::int64_t n, std::int64_t k,
                bool add);

}  // namespace lockstep::cpu

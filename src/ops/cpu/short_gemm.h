#pragma once

#include "gemm.h"

namespace lockstep::cpu {

/// Whether `short_gemm` can do this product on this processor, and faster than oneDNN.
bool suits_short_gemm(Matrix a, std::int64_t m, std::int64_t n, std::int64_t k);

/// c[m, n] = a[m, k] b[k, n], added to what is in `c` if `add`. For a short batch times a weight.
void short_gemm(Matrix c, Matrix a, Matrix b, std::int64_t m, std::int64_t n, std::int64_t k,
                bool add);

}  // namespace lockstep::cpu

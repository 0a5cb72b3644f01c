#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep {

/// out[m, n] = a[m, k] b[k, n] + addend. `addend` is undefined, a bias [n], or `out` itself; when
/// it is not `out`, the old content of `out` is never read. `a` and `b` may be transposed views,
/// and `out` may be fp32 when they are half precision. `b` is cast to the dtype of `a` if they
/// differ, as they can for frozen weights.
using MatmulOp = void(const at::Tensor& out, const at::Tensor& a, const at::Tensor& b,
                      const at::Tensor& addend);

namespace reference {
MatmulOp matmul;
}
namespace cpu {
MatmulOp matmul;
}
namespace gpu {
MatmulOp matmul;
}

}  // namespace lockstep

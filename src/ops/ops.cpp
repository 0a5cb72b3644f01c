#include "lockstep/ops/ops.h"

namespace lockstep {

Ops reference_ops() {
  return {reference::matmul,      reference::activation(),  reference::dropout,
          reference::attention(), reference::cross_entropy, reference::adamw,
          reference::adamw_8bit,  reference::norm(),        reference::rotary};
}

bool suits_flash_attention(const OpsTarget& target) {
  // Larger heads need more shared memory than consumer cards have.
  return target.dtype != at::kFloat && target.compute_capability >= 80 && target.head_size <= 192;
}

Ops fast_ops(const OpsTarget& target) {
  if (target.device.is_cpu()) {
    return {cpu::matmul, cpu::activation(), cpu::dropout, cpu::attention(), cpu::cross_entropy,
            cpu::adamw,  cpu::adamw_8bit,   cpu::norm(),  cpu::rotary};
  }
  Ops ops = reference_ops();
  ops.matmul = gpu::matmul;
  ops.adamw = gpu::adamw;
  ops.norm = gpu::norm();
  if (target.head_size % 8 == 0) {
    ops.attention =
        suits_flash_attention(target) ? gpu::flash_attention() : gpu::efficient_attention();
  }
#ifdef LOCKSTEP_CUDA
  if (target.device.is_cuda()) {
    ops.dropout = cuda::dropout;
    ops.cross_entropy = cuda::cross_entropy;
    ops.adamw_8bit = cuda::adamw_8bit;
  }
#endif
  return ops;
}

}  // namespace lockstep

#include "lockstep/ops/ops.h"

#include "gpu/launch.h"

namespace lockstep {
namespace {

Ops cpu_ops() {
  return {cpu::matmul,
          cpu::activation(),
          cpu::dropout,
          cpu::attention(),
          cpu::cross_entropy,
          cpu::adamw,
          cpu::adamw_8bit,
          cpu::norm(),
          cpu::rotary,
          {.residual_norm = cpu::residual_norm(),
           .mlp_activation = cpu::mlp_activation(),
           .qkv = cpu::qkv()}};
}

void use_own_kernels(Ops& ops, const OpsTarget& target) {
  ops.dropout = cuda::dropout;
  ops.cross_entropy = cuda::cross_entropy;
  ops.adamw_8bit = cuda::adamw_8bit;
  ops.fused = {gpu::residual_norm(), gpu::mlp_activation(), gpu::qkv(),
               gpu::squared_norm,    gpu::multi_adamw,      gpu::adafactor};
  if (target.head_size > kernels::Rope::kLargestHead) ops.fused.qkv = composed::qkv();
}

}  // namespace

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
  if (target.device.is_cpu()) return cpu_ops();
  Ops ops = reference_ops();
  ops.matmul = gpu::matmul;
  ops.adamw = gpu::adamw;
  if (target.rms_norm) ops.norm = gpu::norm();
  if (target.head_size % 8 == 0) {
    ops.attention =
        suits_flash_attention(target) ? gpu::flash_attention() : gpu::efficient_attention();
  }
  if (gpu::has_launcher(target.device.type())) use_own_kernels(ops, target);
  return ops;
}

}  // namespace lockstep

#include "lockstep/ops/ops.h"

#include <cstring>

#include "gpu/attention_gradients.h"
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
           .qkv = cpu::qkv(),
           .dequantize_nf4 = cpu::dequantize_nf4,
           .capped_cross_entropy = cpu::capped_cross_entropy}};
}

void use_own_kernels(Ops& ops, const OpsTarget& target) {
  ops.dropout = cuda::dropout;
  ops.cross_entropy = cuda::cross_entropy;
  ops.adamw_8bit = cuda::adamw_8bit;
  ops.fused = {gpu::residual_norm(), gpu::mlp_activation(), gpu::qkv(),
               gpu::squared_norm,    gpu::multi_adamw,      gpu::adafactor};
  ops.fused.dequantize_nf4 = gpu::dequantize_nf4;
  ops.fused.capped_cross_entropy = cuda::capped_cross_entropy;
  if (target.capped_scores) ops.attention = gpu::capped_attention();
  if (target.head_size > kernels::Rope::kLargestHead) ops.fused.qkv = composed::qkv();
}

Ops gpu_ops(const OpsTarget& target) {
  Ops ops = reference_ops();
  ops.matmul = gpu::matmul;
  ops.adamw = gpu::adamw;
  if (target.rms_norm) ops.norm = gpu::norm();
  if (gpu::has_launcher(target.device.type())) use_own_kernels(ops, target);
  if (target.capped_scores || target.head_size % 8 != 0) return ops;
  const bool flash = suits_flash_attention(target);
  ops.attention = flash ? gpu::flash_attention() : gpu::efficient_attention();
  ops.fused.attention_gradients = flash ? gpu::flash_gradients : gpu::efficient_gradients;
  return ops;
}

/// For structs of function pointers.
template <class Op>
bool differ(const Op& a, const Op& b) {
  return std::memcmp(&a, &b, sizeof(Op)) != 0;
}

}  // namespace

Ops reference_ops() {
  return {reference::matmul,      reference::activation(),  reference::dropout,
          reference::attention(), reference::cross_entropy, reference::adamw,
          reference::adamw_8bit,  reference::norm(),        reference::rotary};
}

bool suits_flash_attention(const OpsTarget& target) {
  // Larger heads need more shared memory than consumer GPUs have.
  const int sm = target.compute_capability;
  const std::int64_t largest_head = sm == 80 || sm == 90 || sm == 100 ? 256 : 192;
  return target.dtype != at::kFloat && sm >= 80 && target.head_size <= largest_head &&
         !target.capped_scores;
}

Ops fast_ops(const OpsTarget& target) {
  Ops ops = target.device.is_cpu() ? cpu_ops() : gpu_ops(target);
  ops.fused.covered = {ops.activation, ops.dropout, ops.attention, ops.adamw,
                       ops.adamw_8bit, ops.norm,    ops.rotary,    ops.cross_entropy};
  return ops;
}

FusedOps Ops::fused_in_use() const {
  const FusedOps::Covered& was = fused.covered;
  FusedOps result = fused;
  if (differ(norm, was.norm) || dropout != was.dropout)
    result.residual_norm = composed::residual_norm();
  if (differ(activation, was.activation)) result.mlp_activation = composed::mlp_activation();
  if (differ(norm, was.norm) || rotary != was.rotary) result.qkv = composed::qkv();
  if (adamw != was.adamw || adamw_8bit != was.adamw_8bit)
    result.multi_adamw = composed::multi_adamw;
  if (cross_entropy != was.cross_entropy)
    result.capped_cross_entropy = composed::capped_cross_entropy;
  if (differ(attention, was.attention)) result.attention_gradients = nullptr;
  return result;
}

}  // namespace lockstep

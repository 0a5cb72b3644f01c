#include "lockstep/training/memory_estimate.h"

#include <algorithm>

#include "lockstep/optim/optimizer.h"

namespace lockstep {
namespace {

constexpr std::int64_t kFloat = 4;

/// For backward, a block saves both norms' inputs, q, k, v, attention's output and the activation's
/// input. Trained linear layers save the norms' outputs too.
std::int64_t saved_bytes_per_token(const Architecture& model, const LayerSpec& layer,
                                   std::int64_t operand_bytes) {
  const AttentionSpec& attention = layer.attention;
  const std::int64_t always = (2 * (attention.heads + attention.key_heads) * attention.head_size) +
                              ((layer.mlp.gate ? 2 : 1) * layer.mlp.up.out);
  const std::int64_t inputs = (model.lora ? 1 : 2) * model.hidden;
  return (2 * model.hidden * kFloat) + ((always + inputs) * operand_bytes);
}

std::int64_t logit_bytes(const Model& model, std::int64_t tokens, std::int64_t operand_bytes) {
  if (!model.token_head) return 0;
  return std::min(tokens * model.architecture.vocabulary * operand_bytes,
                  TokenHead::logit_budget(model.device()));
}

}  // namespace

MemoryEstimate estimate_memory(const Model& model, const Job& job, int ranks,
                               std::int64_t micro_batch_tokens) {
  const bool half = job.hardware.bf16 || job.hardware.fp16;
  const std::int64_t operand = half ? 2 : kFloat;
  const Architecture& shape = model.architecture;
  const std::int64_t length = model.parameters.end_offset();

  std::int64_t all_blocks = 0;
  std::int64_t block = 0;
  for (std::int64_t layer = 0; layer < std::ssize(shape.layers); ++layer) {
    const std::int64_t bytes = saved_bytes_per_token(shape, shape.layer_spec(layer), operand);
    all_blocks += bytes;
    block = std::max(block, bytes);
  }
  const std::int64_t kept = job.hardware.gradient_checkpointing
                                ? (std::ssize(shape.layers) * shape.hidden * kFloat) + block
                                : all_blocks;
  const std::int64_t logits = logit_bytes(model, micro_batch_tokens, operand);
  // The logits are gone before the blocks' backward pass needs room for its gradients.
  const std::int64_t transient = std::max(logits, micro_batch_tokens * block / 2);
  // A CPU upcasts half-precision logits to fp32 for its matmuls.
  const std::int64_t upcast = half && model.device().is_cpu() ? 2 * logits : 0;
  // A frozen head whose dtype is not the matmuls' is cast as a whole, except on a CPU in fp32.
  const Parameter& table = model.body.token_table();
  const bool converts = model.token_head && table.operand.scalar_type() != table.product_dtype &&
                        (half || !model.device().is_cpu());
  const std::int64_t converted = converts ? table.elements() * operand : 0;
  return {
      .weights = (length * (half ? kFloat + operand : kFloat)) + model.parameters.frozen_bytes(),
      .gradients = length * kFloat,
      .optimizer = optimizer_state_bytes(job.optimizer.optim, model.parameters) /
                   (shards_state(job.optimizer) ? ranks : 1),
      .activations = (micro_batch_tokens * kept) + transient + upcast + converted};
}

std::int64_t estimate_evaluation_memory(const Model& model, const Job& job,
                                        std::int64_t batch_tokens) {
  const std::int64_t operand = job.hardware.bf16 || job.hardware.fp16 ? 2 : kFloat;
  const Architecture& shape = model.architecture;
  // Nothing is kept for backward, so one block's tensors are alive at a time.
  std::int64_t block = 0;
  for (std::int64_t i = 0; i < std::ssize(shape.layers); ++i) {
    const LayerSpec layer = shape.layer_spec(i);
    block = std::max(block,
                     saved_bytes_per_token(shape, layer, operand) + (layer.mlp.up.out * operand));
  }
  const std::int64_t head =
      logit_bytes(model, batch_tokens, operand) + (batch_tokens * shape.hidden * operand);
  return std::max(batch_tokens * block, head);
}

}  // namespace lockstep

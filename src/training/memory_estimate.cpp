#include "lockstep/training/memory_estimate.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "lockstep/optim/optimizer.h"

namespace lockstep {

MemoryEstimate estimate_memory(const Model& model, const Job& job, int ranks,
                               std::int64_t micro_batch_tokens) {
  constexpr std::int64_t kFloat = 4;
  const bool half = job.hardware.bf16 || job.hardware.fp16;
  const std::int64_t operand = half ? 2 : kFloat;
  const Architecture& shape = model.architecture;
  const std::int64_t length = model.parameters.end_offset();

  // A block keeps two norm inputs, q, k, v and their result, and what the activation took. Trained
  // products keep the norms' outputs too.
  const std::int64_t wide = shape.names.mlp_gate.empty() ? 1 : 2;
  const std::int64_t always =
      (2 * (shape.heads + shape.key_heads) * shape.head_size) + (wide * shape.intermediate);
  const std::int64_t inputs = (shape.lora ? 1 : 2) * shape.hidden;
  const std::int64_t block = (2 * shape.hidden * kFloat) + ((always + inputs) * operand);
  const std::int64_t layers = std::ssize(shape.layers);
  const std::int64_t kept = job.hardware.gradient_checkpointing
                                ? (layers * shape.hidden * kFloat) + block
                                : layers * block;
  const std::int64_t logits = shape.decoder
                                  ? std::min(micro_batch_tokens * shape.vocabulary * operand,
                                             TokenHead::logit_budget(model.device()))
                                  : 0;
  // The logits are gone before the blocks' backward pass needs room for its gradients.
  const std::int64_t passing = std::max(logits, micro_batch_tokens * block / 2);
  // A CPU widens half-precision logits for its products.
  const std::int64_t widened = half && model.device().is_cpu() ? 2 * logits : 0;
  // A frozen head of another type than the products is converted whole, but for a CPU's fp32.
  const Parameter& table = model.body.token_table();
  const bool converts = shape.decoder && table.operand.scalar_type() != table.product_dtype &&
                        (half || !model.device().is_cpu());
  const std::int64_t converted = converts ? table.elements() * operand : 0;
  return {
      .weights = (length * (half ? kFloat + operand : kFloat)) + model.parameters.frozen_bytes(),
      .gradients = length * kFloat,
      .optimizer = optimizer_state_bytes(job.optimizer.optim, model.parameters) /
                   (shards_state(job.optimizer) ? ranks : 1),
      .activations = (micro_batch_tokens * kept) + passing + widened + converted};
}

std::string memory_advice(const Job& job) {
  std::vector<std::string_view> keys;
  if (job.batch.per_device_train_batch_size > 1) {
    keys.emplace_back(
        "a lower per_device_train_batch_size (with global_batch_size set, the model stays the "
        "same)");
  }
  if (!job.hardware.gradient_checkpointing) keys.emplace_back("gradient_checkpointing: true");
  if (!job.hardware.bf16 && !job.hardware.fp16) keys.emplace_back("bf16: true");
  if (job.optimizer.optim == OptimizerKind::kAdamW)
    keys.emplace_back("optim: adamw_8bit or adafactor");
  if (!job.optimizer.shard_optimizer) keys.emplace_back("shard_optimizer: true");
  if (job.batch.per_device_eval_batch_size > 1)
    keys.emplace_back("a lower per_device_eval_batch_size");
  if (job.lora.lora_rank == 0 && !job.model.model_name_or_path.empty())
    keys.emplace_back("lora_rank: 16");
  if (job.lora.lora_rank > 0 && !job.lora.frozen_dtype && !job.hardware.fp16)
    keys.emplace_back("frozen_dtype: bfloat16");
  keys.emplace_back("a lower max_length or block_size");
  return fmt::format("Try {}", fmt::join(keys, "; "));
}

}  // namespace lockstep

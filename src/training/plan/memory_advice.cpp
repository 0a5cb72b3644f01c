#include "lockstep/training/detail/memory_advice.h"

#include <c10/util/Exception.h>
#include <fmt/ranges.h>

#include <array>

#include "lockstep/base/error.h"
#include "lockstep/training/memory_estimate.h"

namespace lockstep {
namespace {

using Advice = std::vector<std::string_view>;

void advise_on_state(Advice& keys, const Job& job, const MemoryFacts& facts) {
  if (facts.frozen_in_fp32) keys.emplace_back("frozen_dtype: bfloat16");
  const bool shards = job.hardware.shard_model.value_or(false);
  if (facts.ranks > 1) keys.emplace_back(shards ? "more ranks" : "shard_model: true");
  if (job.lora.lora_rank > 0 && !job.lora.load_in_4bit) keys.emplace_back("load_in_4bit: true");
  if (job.lora.lora_rank > 0) return;  // An adapter's state is small.
  const OptimizerSettings& optimizer = job.optimizer;
  if (optimizer.optim == OptimizerKind::kAdamW) keys.emplace_back("optim: adamw_8bit or adafactor");
  if (optimizer.optim != OptimizerKind::kAdafactor && !optimizer.shard_optimizer && facts.ranks > 1)
    keys.emplace_back("shard_optimizer: true");
  if (!job.model.model_name_or_path.empty()) keys.emplace_back("lora_rank: 16");
}

void advise_on_activations(Advice& keys, const Job& job, const MemoryFacts& facts) {
  const BatchSettings& batch = job.batch;
  if (batch.per_device_train_batch_size > 1 &&
      batch.global_batch_size.value_or(INT64_MAX) > facts.ranks) {
    keys.emplace_back(batch.global_batch_size ? "a lower per_device_train_batch_size"
                                              : "a lower per_device_train_batch_size (with "
                                                "global_batch_size set, the model stays the same)");
  }
  if (!job.hardware.gradient_checkpointing) keys.emplace_back("gradient_checkpointing: true");
  if (facts.could_use_bf16) keys.emplace_back("bf16: true");
}

}  // namespace

MemoryFacts memory_facts(const Rank& rank, const Workload& workload) {
  const std::optional<Lora>& lora = workload.source.architecture.lora;
  const Gpu* gpu = rank.gpu();
  return {.trains = workload.purpose == Purpose::kTraining,
          .ranks = rank.world().size(),
          .could_use_bf16 =
              rank.dtype() == at::kFloat && (gpu == nullptr || gpu->compute_capability >= kAmpere),
          .frozen_in_fp32 = lora && lora->frozen_dtype == at::kFloat};
}

std::string memory_advice(MemoryUse use, const Job& job, const MemoryFacts& facts) {
  Advice keys;
  if (use == MemoryUse::kStep) advise_on_activations(keys, job, facts);
  if (use == MemoryUse::kGeneration)
    keys.emplace_back(job.input_file.empty()
                          ? "a shorter prompt, or a lower max_new_tokens"
                          : "a lower per_device_eval_batch_size or max_new_tokens");
  const bool batched = use == MemoryUse::kEvaluation && job.batch.per_device_eval_batch_size > 1;
  if (batched) {
    keys.emplace_back("a lower per_device_eval_batch_size, which does not change the results");
  } else if (use != MemoryUse::kGeneration) {
    if (facts.trains) advise_on_state(keys, job, facts);
    if (!facts.trains && facts.ranks > 1 && job.hardware.shard_model != true)
      keys.emplace_back("shard_model: true");
    if (use != MemoryUse::kModel)
      keys.emplace_back(job.text.block_size ? "a lower block_size" : "a lower max_length");
  }
  if (keys.empty()) return "No key makes this model smaller; it needs a device with more memory";
  return fmt::format("Try {}", fmt::join(keys, "; "));
}

std::string memory_advice(const Job& job) {
  const bool in_fp32 = !job.hardware.bf16 && !job.hardware.bf16_auto && !job.hardware.fp16;
  return memory_advice(
      MemoryUse::kStep, job,
      {.could_use_bf16 = in_fp32,
       .frozen_in_fp32 = in_fp32 && job.lora.lora_rank > 0 && !job.lora.frozen_dtype});
}

bool is_out_of_memory(const std::exception& error) {
  const std::string_view message = error.what();
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ||
         dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr ||
         message.find("can't allocate memory") != std::string_view::npos ||
         message.find("CUDA error: out of memory") != std::string_view::npos ||
         message.find("CUBLAS_STATUS_ALLOC_FAILED") != std::string_view::npos;
}

void with_memory_advice(MemoryUse use, const Job& job, const MemoryFacts& facts,
                        const std::function<void()>& work) {
  constexpr auto kPlaces =
      std::to_array<std::string_view>({" for the model", "", " in evaluation", " in generation"});
  try {
    work();
  } catch (const std::exception& error) {
    if (!is_out_of_memory(error)) throw;
    throw Error("out of memory{}. {}", kPlaces.at(static_cast<std::size_t>(use)),
                memory_advice(use, job, facts));
  }
}

}  // namespace lockstep

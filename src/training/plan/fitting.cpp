#include "lockstep/training/detail/fitting.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "lockstep/base/memory.h"
#include "lockstep/base/rounding.h"
#include "lockstep/data/sampler.h"
#include "lockstep/optim/schedule.h"
#include "lockstep/tasks/detail/registry.h"
#include "lockstep/training/detail/memory_model.h"

namespace lockstep {
namespace {

std::int64_t batch_tokens(const DatasetTotals& totals, std::int64_t batch_size) {
  return std::min(totals.tokens, batch_size * totals.longest);
}

/// The sampler evens out the tokens of micro-batches, so ragged data stays far below a
/// micro-batch of its longest examples.
PassSize largest_pass(const Job& job, const DataSize& data, int ranks, std::int64_t global) {
  constexpr std::int64_t kMostExamplesSeen = 20000;
  const std::int64_t size =
      std::min(job.batch.per_device_train_batch_size, divide_up(global, ranks));
  const std::int64_t bound = batch_tokens(data.train, size);
  const std::int64_t longest = data.train.longest_sequence;
  if (data.dataset == nullptr || longest == 0) return {bound, bound, data.train.longest};
  const std::int64_t padded = size * data.train.most_sequences * longest;
  if (size == 1) return {bound, padded, longest};
  const DistributedSampler sampler(*data.dataset,
                                   {global, size, job.data.shuffle, job.schedule.seed}, ranks);
  const std::int64_t steps = Schedule(job.schedule, sampler.steps_per_epoch()).steps();
  const std::int64_t seen = std::min(steps, divide_up(kMostExamplesSeen, global));
  // Without shuffling, the first steps say nothing of the later ones.
  if (seen < steps && !job.data.shuffle) return {bound, padded, longest};
  std::int64_t most = 0;
  for (std::int64_t step = 0; step < seen; ++step) {
    for (const std::vector<Example>& batch : sampler.share(step, 0).own_examples) {
      std::int64_t tokens = 0;
      for (const Example& example : batch) tokens += token_count(example);
      most = std::max(most, tokens);
    }
  }
  return {std::min(bound, most + (seen < steps ? data.train.longest : 0)), padded, longest};
}

std::int64_t evaluation_bytes(const MemoryModel& memory, const DataSize& data,
                              std::int64_t batch_size) {
  std::int64_t tokens = 0;
  for (const DatasetTotals& totals : data.scored)
    tokens = std::max(tokens, batch_tokens(totals, batch_size));
  return memory.evaluation(tokens);
}

bool may_checkpoint(const Job& job) {
  return !job.hardware.gradient_checkpointing && !job.hardware.checkpointing_given;
}

bool lower_micro_batch(Job& job, std::int64_t examples_per_rank) {
  std::int64_t& size = job.batch.per_device_train_batch_size;
  if (std::min(size, examples_per_rank) == 1) return false;
  size = divide_up(std::min(size, examples_per_rank), 2);
  return true;
}

/// The job with each choice of checkpointing and sharding that it leaves open, the fastest first.
std::vector<Job> variants_of(const Job& job, int ranks) {
  std::vector<Job> variants = {job};
  if (may_checkpoint(job)) variants.emplace_back(job).hardware.gradient_checkpointing = true;
  if (ranks == 1 || job.hardware.shard_model || !job.optimizer.shard_optimizer) return variants;
  for (Job variant : std::vector(variants)) {
    variant.hardware.shard_model = true;
    variants.push_back(std::move(variant));
  }
  return variants;
}

}  // namespace

Devices Devices::of_gpus(int ranks, std::int64_t memory_bytes, int compute_capability) {
  constexpr std::int64_t kContext = 640 << 20;
  constexpr std::int64_t kNccl = 1 << 30;
  const std::int64_t outside = std::min(kContext + (ranks > 1 ? kNccl : 0), memory_bytes / 4);
  return {ranks, /*on_cpu=*/false, (memory_bytes - outside) / 100 * 97, compute_capability};
}

Devices Devices::of(const Rank& rank) {
  World& world = rank.world();
  const std::int64_t own = rank.gpu() != nullptr
                               ? of_gpus(world.size(), rank.gpu()->memory_bytes).room
                               : available_memory_bytes() / std::ssize(world.node_ranks());
  const auto least = [&](std::int64_t value) {
    return static_cast<std::int64_t>(
        std::ranges::min(world.all_gather(static_cast<double>(value))));
  };
  return {world.size(), rank.gpu() == nullptr, least(own),
          static_cast<int>(least(rank.gpu() != nullptr ? rank.gpu()->compute_capability : 0))};
}

DataSize DataSize::of(const Job& job, const Corpus& corpus) {
  DataSize size{corpus.train->size(), corpus.train->totals(), {}, corpus.train.get()};
  if (corpus.validation && job.evaluation.evaluates())
    size.scored.push_back(corpus.validation->totals());
  if (corpus.test) size.scored.push_back(corpus.test->totals());
  if (find_task(job).scores_training_data && job.evaluation.max_train_score_samples > 0)
    size.scored.push_back(size.train);
  return size;
}

std::int32_t DataSize::mean_length() const {
  return static_cast<std::int32_t>(divide_up(train.tokens, std::max(examples, train.sequences)));
}

std::int64_t assumed_length(const Job& job) {
  constexpr std::int64_t kUsualLength = 1024;
  return job.text.block_size.value_or(job.text.max_length.value_or(kUsualLength));
}

std::int64_t global_batch_size(const Job& job, int ranks) {
  return job.batch.global_batch_size.value_or(job.batch.per_device_train_batch_size *
                                              job.batch.gradient_accumulation_steps * ranks);
}

MemoryNeed memory_need(const Architecture& model, const Job& job, const DataSize& data,
                       const Devices& devices, std::int64_t global_batch_size) {
  const MemoryModel memory(model, job, devices.ranks, devices.on_cpu, devices.compute_capability);
  return {memory.training(largest_pass(job, data, devices.ranks, global_batch_size)),
          evaluation_bytes(memory, data, job.batch.per_device_eval_batch_size)};
}

std::int64_t fit_eval_batch_size(const Architecture& model, const Job& job, const DataSize& data,
                                 const Devices& devices) {
  const MemoryModel memory(model, job, devices.ranks, devices.on_cpu, devices.compute_capability);
  const std::int64_t room = devices.room - MemoryNeed{memory.training({})}.state();
  const auto fits = [&](std::int64_t size) { return evaluation_bytes(memory, data, size) <= room; };
  std::int64_t size = job.batch.per_device_eval_batch_size;
  // A host may have swap, or be busy only for now, so there it is lowered only if that is enough.
  const bool lowers = !devices.on_cpu || fits(1);
  while (lowers && size > 1 && !fits(size)) size /= 2;
  return size;
}

Job fit_job(const Architecture& model, const Job& job, const DataSize& data,
            const Devices& devices) {
  if (!job.batch.auto_find_batch_size) return job;
  const std::int64_t global = global_batch_size(job, devices.ranks);
  Job smallest = job;
  std::int64_t least = INT64_MAX;
  for (Job variant : variants_of(job, devices.ranks)) {
    const MemoryModel memory(model, variant, devices.ranks, devices.on_cpu,
                             devices.compute_capability);
    // Every pass gathers a sharded model. Between nodes, that costs more than checkpointing does.
    const bool lowers = variant.hardware.shard_model != true || devices.ranks <= kGpusPerNode ||
                        !may_checkpoint(variant);
    do {
      // Evaluation's batch is lowered on its own.
      const std::int64_t peak =
          MemoryNeed{memory.training(largest_pass(variant, data, devices.ranks, global)),
                     evaluation_bytes(memory, data, 1)}
              .peak();
      if (peak <= devices.room) return variant;
      if (peak < least) std::tie(least, smallest) = std::pair(peak, variant);
    } while (lowers && lower_micro_batch(variant, divide_up(global, devices.ranks)));
  }
  return devices.on_cpu ? job : smallest;
}

std::string describe_changes(const Job& given, const Job& fitted) {
  std::vector<std::string> changes;
  if (const std::int64_t size = fitted.batch.per_device_train_batch_size;
      size != given.batch.per_device_train_batch_size)
    changes.push_back(fmt::format("per_device_train_batch_size: {}", size));
  if (fitted.hardware.gradient_checkpointing != given.hardware.gradient_checkpointing)
    changes.emplace_back("gradient_checkpointing: true");
  if (fitted.hardware.shard_model != given.hardware.shard_model)
    changes.emplace_back("shard_model: true");
  return fmt::to_string(fmt::join(changes, ", "));
}

bool use_less_memory(Job& job, std::int64_t examples_per_rank) {
  if (!job.batch.auto_find_batch_size) return false;
  if (lower_micro_batch(job, examples_per_rank)) return true;
  if (!may_checkpoint(job)) return false;
  job.hardware.gradient_checkpointing = true;
  return true;
}

void fit_for_inference(const Rank& rank, const Architecture& model, Job& job) {
  if (rank.gpu() == nullptr || rank.world().size() == 1 || job.hardware.shard_model) return;
  const MemoryModel memory(model, job, 1, /*on_cpu=*/false);
  const std::int64_t tokens = job.batch.per_device_eval_batch_size * assumed_length(job);
  if (memory.training({}).weights + memory.evaluation(tokens) <= Devices::of(rank).room) return;
  job.hardware.shard_model = true;
  spdlog::info("The model does not fit on one GPU, so it is sharded");
}

}  // namespace lockstep

#include "step_time.h"

#include <algorithm>

#include "attention_cost.h"
#include "lockstep/base/rounding.h"
#include "lockstep/training/detail/memory_model.h"
#include "lockstep/training/detail/stages.h"
#include "lockstep/training/detail/utilization.h"

namespace lockstep {
namespace {

/// In bytes per second, from one node to the next.
constexpr double kAssumedNetworkRate = 100e9;

/// What a step all-gathers and reduce-scatters.
double exchanged_bytes(const WeightLayout& layout, std::int64_t passes) {
  constexpr std::int64_t kFp32Bytes = 4;
  const Parameters& parameters = layout.model->parameters;
  const std::int64_t values = parameters.values_length(layout.target.ranks);
  const std::int64_t gradients = parameters.operands_length(layout.target.ranks);
  std::int64_t bytes = (kFp32Bytes * (gradients + values)) + (2 * (gradients - values));
  for (const Stage& stage : stages_of(layout, /*training=*/true)) {
    if (stage.gathers) bytes += passes * stage.bytes;
    if (stage.gradient_buffer != Stage::kNone)
      bytes += passes * kFp32Bytes * layout.units[stage.unit].length;
  }
  return static_cast<double>(bytes);
}

}  // namespace

std::optional<double> estimate_step_seconds(const Architecture& model, const Job& job,
                                            const DataSize& data, const GpuRequest& gpus,
                                            std::int64_t global_batch_size) {
  if (gpus.model == nullptr) return std::nullopt;
  const std::int64_t examples = divide_up(global_batch_size, gpus.count);
  const std::int32_t length = data.mean_length();
  const double sequences =
      std::max(1.0, static_cast<double>(data.train.sequences) / static_cast<double>(data.examples));
  const std::int64_t outputs = model.head_kind() == HeadKind::kClassifier ? 1 : length;
  double flops = static_cast<double>(examples) * sequences *
                 training_flops(model, Sequences({0, length}, at::kCPU), outputs);
  flops *= 1 + attention_cost(model, job, gpus.model->compute_capability, data).added;
  // The forward pass is one of three equal parts, or of two where the weights are frozen.
  if (job.hardware.gradient_checkpointing) flops *= model.lora ? 1.5 : 4.0 / 3;
  const PeakRates peak = peak_rates({.name = std::string(gpus.model->product)}).value();
  const double compute = flops / (kAssumedUtilization * std::max(peak.fp32, peak.of(job.hardware)));

  const MemoryModel memory(model, job, gpus.count, /*on_cpu=*/false);
  const double link = gpus.model->link_gbps * 1e9;
  const double rate = gpus.count > kGpusPerNode ? std::min(link, kAssumedNetworkRate) : link;
  const std::int64_t passes = divide_up(examples, job.batch.per_device_train_batch_size);
  const double exchange =
      exchanged_bytes(memory.layout(), passes) * (gpus.count - 1) / gpus.count / rate;
  // Communication overlaps the computation, except for about a tenth of it.
  return std::max(compute + (exchange / 10), exchange);
}

}  // namespace lockstep

#include "attention_cost.h"

#include <fmt/format.h>

#include "lockstep/data/sampler.h"
#include "lockstep/models/detail/ops_target.h"
#include "lockstep/training/detail/fitting.h"
#include "lockstep/training/detail/utilization.h"
#include "plan_text.h"
#include "step_time.h"

namespace lockstep {
namespace {

/// How many FLOPs an H100 does in the time that it moves a byte, both at the usual share of their
/// peaks. Most other cards are within a factor of two of that.
double flops_per_byte(const HardwareSettings& hardware) {
  constexpr double kBytesPerSecond = 0.8 * 3.35e12;
  return kAssumedUtilization * peak_rates({.name = "H100"}).value().of(hardware) / kBytesPerSecond;
}

/// The sequences of some micro-batches.
std::vector<Sequences> sample_passes(const Job& job, const DataSize& data) {
  constexpr std::int64_t kPasses = 100;
  if (data.dataset == nullptr) return {Sequences({0, data.mean_length()}, at::kCPU)};
  const std::int64_t size = job.batch.per_device_train_batch_size;
  const DistributedSampler sampler(*data.dataset, {size, size, job.data.shuffle, job.schedule.seed},
                                   1);
  std::vector<Sequences> passes;
  for (std::int64_t step = 0; step < std::min(kPasses, sampler.steps_per_epoch()); ++step) {
    std::vector<std::int32_t> offsets = {0};
    const StepShare share = sampler.share(step, 0);
    for (const Example& example : share.own_examples.at(0)) {
      for (const Sequence& sequence : sequences_of(example))
        offsets.push_back(offsets.back() + static_cast<std::int32_t>(sequence.tokens.size()));
    }
    passes.emplace_back(std::move(offsets), at::kCPU);
  }
  return passes;
}

/// Sums over those passes, their layers and their heads.
struct ScoreCounts {
  double flops = 0;
  /// The scores that the queries see, and would see if all sequences were as long as their pass's
  /// longest.
  double visible = 0, padded = 0;
  /// Those that local attention computes in vain under a mask, padding included.
  double masked = 0;
};

ScoreCounts count_scores(const Architecture& model, const std::vector<Sequences>& passes) {
  ScoreCounts counts;
  for (const Sequences& pass : passes) {
    const bool classifies = model.head_kind() == HeadKind::kClassifier;
    counts.flops += training_flops(model, pass, classifies ? pass.count() : pass.offsets.back());
    const auto longest = static_cast<double>(pass.longest);
    for (std::int64_t layer = 0; layer < std::ssize(model.layers); ++layer) {
      const AttentionSpec attention = model.layer_spec(layer).attention;
      const auto heads = static_cast<double>(attention.heads);
      const double slots = heads * static_cast<double>(pass.count());
      double visible = 0;
      for (std::int64_t i = 0; i < pass.count(); ++i)
        visible += heads * visible_scores(static_cast<double>(pass.length(i)), attention);
      counts.visible += visible;
      counts.padded += slots * visible_scores(longest, attention);
      if (attention.reach > 0 && attention.reach + 1 < pass.longest)
        counts.masked += (slots * longest * longest) - visible;
    }
  }
  return counts;
}

}  // namespace

AttentionCost attention_cost(const Architecture& model, const Job& job, int compute_capability,
                             const DataSize& data) {
  const HardwareSettings& hardware = job.hardware;
  if (compute_capability == 0 || hardware.reference_ops) return {};
  const bool half = hardware.bf16 || hardware.fp16;
  OpsTarget target = ops_target(model);
  target.dtype = half ? at::kBFloat16 : at::kFloat;
  target.compute_capability = compute_capability;
  const bool is_local = target.windowed && !target.causal;
  const bool could_flash = half && compute_capability >= kAmpere;
  if (suits_flash_attention(target) || !(target.capped_scores || is_local || could_flash))
    return {};

  const ScoreCounts scores = count_scores(model, sample_passes(job, data));
  const double share_per_score = 12 * static_cast<double>(target.head_size) / scores.flops;
  if (target.capped_scores) {
    // A tile has masked scores too. Each is written or read 4 times forward and 9 times backward.
    const double computed = 1.5 * scores.padded;
    const double bytes = computed * 13 * (half ? 2 : 4);
    return {"flash attention has no soft cap, so the scores of a padded batch go through memory",
            (bytes * flops_per_byte(hardware) / scores.flops) +
                ((computed - scores.visible) * share_per_score)};
  }
  if (is_local) {
    return {
        "local attention needs flash attention (bf16 or fp16, on sm80 and later); without it, "
        "every score of a padded batch is computed and then masked",
        scores.masked * share_per_score};
  }
  return {fmt::format("on this GPU, flash attention cannot train heads of {}, so the "
                      "memory-efficient kernel runs, at about half its speed",
                      target.head_size),
          scores.visible * share_per_score};
}

std::string attention_line(const Architecture& model, const Job& job, int compute_capability,
                           const DataSize& data) {
  const AttentionCost cost = attention_cost(model, job, compute_capability, data);
  if (cost.cause.empty()) return "";
  return plan_line("attention",
                   fmt::format("{}. An estimate: {:.0f}% more time at this data's lengths",
                               cost.cause, 100 * cost.added));
}

}  // namespace lockstep

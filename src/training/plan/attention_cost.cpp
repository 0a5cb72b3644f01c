#include "attention_cost.h"

#include "lockstep/models/detail/ops_target.h"
#include "lockstep/report/format.h"
#include "lockstep/training/detail/utilization.h"
#include "resources.h"
#include "step_time.h"

namespace lockstep {
namespace {

/// How many FLOPs an H100 does in the time that it moves a byte, both at the usual share of their
/// peaks. Most other cards are within a factor of two of that.
double flops_per_byte(const HardwareSettings& hardware) {
  constexpr double kBytesPerSecond = 0.8 * 3.35e12;
  return kAssumedUtilization * peak_rates({.name = "H100"}).value().of(hardware) / kBytesPerSecond;
}

/// Over all layers and heads, for one sequence.
struct ScoreCounts {
  double visible = 0;
  /// Those that local attention hides.
  double too_far = 0;
};

ScoreCounts count_scores(const Architecture& model, double length) {
  ScoreCounts counts;
  for (std::int64_t layer = 0; layer < std::ssize(model.layers); ++layer) {
    const AttentionSpec attention = model.layer_spec(layer).attention;
    const auto heads = static_cast<double>(attention.heads);
    const double visible = visible_scores(length, attention);
    counts.visible += heads * visible;
    if (attention.reach > 0) counts.too_far += heads * ((length * length) - visible);
  }
  return counts;
}

}  // namespace

AttentionCost attention_cost(const Architecture& model, const HardwareSettings& hardware,
                             int compute_capability, std::int32_t length) {
  if (compute_capability == 0 || hardware.reference_ops) return {};
  const bool half = hardware.bf16 || hardware.fp16;
  OpsTarget target = ops_target(model);
  target.dtype = half ? at::kBFloat16 : at::kFloat;
  target.compute_capability = compute_capability;
  if (suits_flash_attention(target)) return {};

  const ScoreCounts scores = count_scores(model, length);
  const double all = training_flops(model, Sequences({0, length}, at::kCPU),
                                    model.head_kind() == HeadKind::kToken ? length : 1);
  const double flops_per_score = 12 * static_cast<double>(target.head_size);
  if (target.capped_scores) {
    // Written or read 4 times forward and 9 times backward, and a tile has masked ones too.
    const double bytes_per_score = 13 * 1.5 * (half ? 2 : 4);
    return {"flash attention has no soft cap, so the scores go through memory",
            scores.visible * bytes_per_score * flops_per_byte(hardware) / all};
  }
  if (target.windowed && !target.causal) {
    return {
        "local attention needs flash attention (bf16 or fp16, on sm80 and later); without it, "
        "every score is computed and then masked",
        scores.too_far * flops_per_score / all};
  }
  if (!half || compute_capability < kAmpere) return {};
  return {fmt::format("on this GPU, flash attention cannot train heads of {}, so the "
                      "memory-efficient kernel runs, at about half its speed",
                      target.head_size),
          scores.visible * flops_per_score / all};
}

std::string attention_line(const Architecture& model, const HardwareSettings& hardware,
                           int compute_capability, const DataSize& data) {
  const AttentionCost cost =
      attention_cost(model, hardware, compute_capability, data.mean_length());
  if (cost.cause.empty()) return "";
  return plan_line("attention",
                   fmt::format("{}. An estimate: {:.0f}% more time at {} a sequence", cost.cause,
                               100 * cost.added, format_count(data.mean_length(), "token")));
}

}  // namespace lockstep

#include "lockstep/training/detail/utilization.h"

#include <algorithm>
#include <array>

namespace lockstep {
namespace {

struct GpuPeak {
  /// Whole words of the driver's name for it.
  std::string_view name;
  PeakRates teraflops;
};

// The first match counts. GeForce GPUs accumulate in fp32 at half their fp16 rate.
constexpr auto kGpuPeaks = std::to_array<GpuPeak>({
    {"B200", {75, 1125, 2250}},         {"H200 NVL", {60, 417.5, 835}},
    {"H200", {67, 494.5, 989}},         {"GH200", {67, 494.5, 989}},
    {"H100 NVL", {60, 417.5, 835}},     {"H100 PCIe", {51, 378, 756}},
    {"H100", {67, 494.5, 989}},         {"A100", {19.5, 156, 312}},
    {"A40", {37.4, 74.8, 149.7}},       {"A30", {10.3, 82, 165}},
    {"A10", {31.2, 62.5, 125}},         {"L40S", {91.6, 183, 362}},
    {"L40", {90.5, 90.5, 181}},         {"L4", {30.3, 60, 121}},
    {"RTX A6000", {38.7, 77.4, 154.8}}, {"RTX 5090", {104.8, 104.8, 209.5}},
    {"RTX 4090", {82.6, 82.6, 165.2}},  {"RTX 3090 Ti", {40, 40, 80}},
    {"RTX 3090", {35.6, 35.6, 71}},     {"T4", {8.1, 0, 65}},
});

}  // namespace

double visible_scores(double length, const AttentionSpec& attention) {
  const auto up_to_itself = [&](std::int64_t window) {
    const double seen = window > 0 ? std::min(length, static_cast<double>(window)) : length;
    return (seen * (seen + 1) / 2) + ((length - seen) * seen);
  };
  if (attention.causal) return up_to_itself(attention.window);
  return attention.reach > 0 ? (2 * up_to_itself(attention.reach + 1)) - length : length * length;
}

std::optional<PeakRates> peak_rates(const Gpu& gpu) {
  // Laptop GPUs share the names of faster ones.
  if (gpu.uuid.starts_with("MIG-") || gpu.name.find("Laptop") != std::string::npos)
    return std::nullopt;
  std::string words = " " + gpu.name + " ";
  std::ranges::replace(words, '-', ' ');
  for (const auto& [name, rates] : kGpuPeaks) {
    if (words.find(" " + std::string(name) + " ") != std::string::npos)
      return PeakRates{rates.fp32 * 1e12, rates.tf32 * 1e12, rates.half * 1e12};
  }
  return std::nullopt;
}

double training_flops(const Architecture& model, const Batch& batch) {
  return training_flops(model, batch.rows.sequences, batch.output_index.size(0));
}

double training_flops(const Architecture& model, const Sequences& sequences,
                      std::int64_t output_rows) {
  const auto real = [](std::int64_t count) { return static_cast<double>(count); };
  const double rows = sequences.offsets.back();
  const double outputs = real(output_rows);
  const bool classifies = model.head_kind() == HeadKind::kClassifier;
  const std::int64_t dense = model.names.head_dense.empty() ? 0 : model.hidden;
  double weight_uses =
      outputs * real(model.hidden * (classifies ? dense + model.labels : model.vocabulary));
  double score_channels = 0;
  for (std::int64_t layer = 0; layer < std::ssize(model.layers); ++layer) {
    const LayerSpec spec = model.layer_spec(layer);
    const AttentionSpec& attention = spec.attention;
    const bool outputs_only = model.computes_outputs_only(layer);
    // Keys and values are needed for every row, even where only the outputs are computed.
    const double key_weights = real(2 * attention.key_heads * attention.head_size * model.hidden);
    double other_weights = -key_weights;
    for (const LinearSpec& linear : spec.linear_layers())
      other_weights += real(linear.in * linear.out);
    weight_uses += (rows * key_weights) + ((outputs_only ? outputs : rows) * other_weights);
    for (std::int64_t i = 0; i < sequences.count(); ++i) {
      const double length = real(sequences.length(i));
      const double scores = outputs_only ? length : visible_scores(length, attention);
      score_channels += scores * real(attention.heads * attention.head_size);
    }
  }
  // A use of a weight is a multiply-add forward, one for its input's gradient and one for its own.
  // A score takes two matmuls forward and four backward.
  return 2 * ((weight_uses * (model.lora ? 2 : 3)) + (score_channels * 6));
}

}  // namespace lockstep

#include "lockstep/ops/detail/nf4.h"

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/linspace.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>

#include "lockstep/base/rounding.h"
#include "vectorized.h"

namespace lockstep {
namespace {

constexpr std::int64_t kNf4Block = Nf4Scales::kBlock;
constexpr std::int64_t kScaleCodes = 256;
constexpr float kSmallestScale = 1e-38F;

/// Quantiles of the normal distribution, from the QLoRA paper.
constexpr std::array<float, Nf4Scales::kLevels> kLevels = {-1.0F,
                                                           -0.6961928009986877F,
                                                           -0.5250730514526367F,
                                                           -0.39491748809814453F,
                                                           -0.28444138169288635F,
                                                           -0.18477343022823334F,
                                                           -0.09105003625154495F,
                                                           0.0F,
                                                           0.07958029955625534F,
                                                           0.16093020141124725F,
                                                           0.24611230194568634F,
                                                           0.33791524171829224F,
                                                           0.44070982933044434F,
                                                           0.5626170039176941F,
                                                           0.7229568362236023F,
                                                           1.0F};

/// The signed dynamic data type of 8-bit optimizers: each of seven decades has twice the steps of
/// the one below it.
std::vector<float> scale_levels() {
  std::vector<float> levels = {0, 1};
  for (int decade = 0, count = 1; decade < 7; ++decade, count *= 2) {
    const at::Tensor edges = at::linspace(0.1, 1, count + 1, at::kFloat);
    const float* edge = edges.const_data_ptr<float>();
    for (int i = 0; i < count; ++i) {
      const float level =
          (edge[i] + edge[i + 1]) / 2 * static_cast<float>(std::pow(10, decade - 6));
      levels.insert(levels.end(), {level, -level});
    }
  }
  std::ranges::sort(levels);
  return levels;
}

std::uint8_t nearest_scale_code(const std::vector<float>& levels, float x) {
  // bitsandbytes looks the code up in a table over a 16-bit grid.
  constexpr float kSteps = 65535;
  volatile const float scaled = (std::clamp(x, -1.0F, 1.0F) + 1) * 0.5F * kSteps;  // No FMA
  const float snapped = -1 + (2 * std::floor(scaled + 0.5F) / kSteps);
  const auto above = std::lower_bound(levels.begin() + 1, levels.end() - 1, snapped);
  const bool rounds_down = snapped - *(above - 1) <= *above - snapped;
  return static_cast<std::uint8_t>(above - levels.begin() - (rounds_down ? 1 : 0));
}

LOCKSTEP_VECTORIZED float quantize_block(const float* values, std::int64_t count,
                                         std::uint8_t* codes) {
  std::array<float, kNf4Block> x{};
  std::copy_n(values, count, x.begin());
  std::uint32_t largest = 0;  // Magnitudes order as their bits do, and integer maxima vectorize.
  for (const float value : x) largest = std::max(largest, arithmetic::bits_of(std::abs(value)));
  const float absmax = arithmetic::float_of(largest);
  const float scale = std::max(absmax, kSmallestScale);
  if (count == kNf4Block) {
    for (float& value : x) value *= 1 / scale;
  } else {  // bitsandbytes divides in a short block.
    for (float& value : x) value /= scale;
  }
  std::array<std::int32_t, kNf4Block> code{};
  for (std::size_t level = 1; level < kLevels.size(); ++level) {
    const float midpoint = (kLevels[level - 1] + kLevels[level]) / 2;
    for (std::size_t i = 0; i < x.size(); ++i) code[i] += x[i] > midpoint ? 1 : 0;
  }
  for (std::int64_t i = 0; i < count; i += 2)
    codes[i / 2] = static_cast<std::uint8_t>((code[i] * Nf4Scales::kLevels) + code[i + 1]);
  return absmax;
}

template <class T>
void dequantize_blocks(const std::uint8_t* codes, const Nf4Scales& scales, std::int64_t first_block,
                       std::span<T> out) {
  const auto* scale_codes = scales.codes.const_data_ptr<std::uint8_t>();
  const auto* group_scales = scales.group_scales.const_data_ptr<float>();
  const float* scale_level = scales.codebook.const_data_ptr<float>() + Nf4Scales::kLevels;
  const auto work = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      const std::int64_t block = first_block + i;
      volatile const float centered =  // No FMA: bitsandbytes rounds the product.
          scale_level[scale_codes[block]] * group_scales[block / Nf4Scales::kGroup];
      const float scale = centered + scales.mean;
      std::array<T, Nf4Scales::kLevels> level{};
      for (std::size_t j = 0; j < level.size(); ++j) level[j] = static_cast<T>(kLevels[j] * scale);
      const std::int64_t stop = std::min(std::ssize(out), (i + 1) * kNf4Block);
      std::int64_t at = i * kNf4Block;
      for (; at + 1 < stop; at += 2) {
        const std::uint8_t pair = codes[at / 2];
        out[at] = level[pair / Nf4Scales::kLevels];
        out[at + 1] = level[pair % Nf4Scales::kLevels];
      }
      if (at < stop) out[at] = level[codes[at / 2] / Nf4Scales::kLevels];
    }
  };
  at::parallel_for(0, divide_up(std::ssize(out), kNf4Block), cpu::row_grain(kNf4Block), work);
}

}  // namespace

std::int64_t Nf4Scales::bytes(std::int64_t values) {
  const std::int64_t blocks = divide_up(values, kBlock);
  return blocks +
         (std::int64_t{sizeof(float)} * (divide_up(blocks, kGroup) + kLevels + kScaleCodes));
}

Nf4Scales Nf4Scales::to(at::Device device) const {
  return {codes.to(device), group_scales.to(device), codebook.to(device), mean};
}

void quantize_nf4(const at::Tensor& values, const at::Tensor& codes, const at::Tensor& absmax) {
  const float* from = cpu::floats(values);
  auto* to = codes.data_ptr<std::uint8_t>();
  float* maxima = cpu::floats(absmax);
  const std::int64_t count = values.numel();
  const auto work = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t block = begin; block < end; ++block) {
      const std::int64_t first = block * kNf4Block;
      maxima[block] =
          quantize_block(from + first, std::min(kNf4Block, count - first), to + (first / 2));
    }
  };
  at::parallel_for(0, divide_up(count, kNf4Block), cpu::row_grain(kNf4Block), work);
}

Nf4Scales quantize_nf4_scales(const at::Tensor& absmax) {
  const std::span<const float> maxima(cpu::floats(absmax), absmax.numel());
  const std::int64_t blocks = std::ssize(maxima);
  const std::vector<float> levels = scale_levels();
  std::vector<float> codebook(kLevels.begin(), kLevels.end());
  codebook.insert(codebook.end(), levels.begin(), levels.end());
  // Summed in order, so that the number of threads cannot change the model.
  const double sum = std::accumulate(maxima.begin(), maxima.end(), 0.0);
  Nf4Scales scales{at::empty({blocks}, at::kByte),
                   at::empty({divide_up(blocks, Nf4Scales::kGroup)}, at::kFloat),
                   at::tensor(codebook), static_cast<float>(sum / static_cast<double>(blocks))};
  auto* codes = scales.codes.data_ptr<std::uint8_t>();
  float* group_scales = cpu::floats(scales.group_scales);
  const auto work = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t group = begin; group < end; ++group) {
      const std::int64_t first = group * Nf4Scales::kGroup;
      const std::int64_t stop = std::min(blocks, first + Nf4Scales::kGroup);
      float largest = 0;
      for (std::int64_t i = first; i < stop; ++i)
        largest = std::max(largest, std::abs(maxima[i] - scales.mean));
      group_scales[group] = largest;
      const float inverse = 1 / std::max(largest, kSmallestScale);
      for (std::int64_t i = first; i < stop; ++i)
        codes[i] = nearest_scale_code(levels, (maxima[i] - scales.mean) * inverse);
    }
  };
  at::parallel_for(0, scales.group_scales.numel(), cpu::row_grain(Nf4Scales::kGroup), work);
  return scales;
}

void cpu::dequantize_nf4(const at::Tensor& codes, const Nf4Scales& scales, std::int64_t first_block,
                         const at::Tensor& out) {
  TORCH_CHECK(out.is_contiguous(), "a CPU kernel needs a contiguous tensor");
  const auto fill = [&]<class T>(T) {
    dequantize_blocks(codes.const_data_ptr<std::uint8_t>(), scales, first_block,
                      std::span(out.data_ptr<T>(), out.numel()));
  };
  if (out.scalar_type() == at::kBFloat16) return fill(at::BFloat16{});
  if (out.scalar_type() == at::kHalf) return fill(at::Half{});
  fill(float{});
}

}  // namespace lockstep

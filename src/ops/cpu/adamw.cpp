#include "lockstep/ops/adamw.h"

#include <ATen/Parallel.h>

#include <algorithm>
#include <array>

#include "vectorized.h"

namespace lockstep::cpu {
namespace {

using namespace arithmetic;

LOCKSTEP_VECTORIZED void update(float* values, const float* gradients, float* first, float* second,
                                std::int64_t count, AdamFactors factors) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) {
    adam_update(values[i], gradients[i], first[i], second[i], factors);
  }
}

LOCKSTEP_VECTORIZED void update_block(float* values, const float* gradients,
                                      std::uint8_t* first_codes, std::uint8_t* second_codes,
                                      float& first_scale, float& second_scale, std::uint32_t key,
                                      AdamFactors factors) {
  std::array<float, kQuantizationBlock> first;
  std::array<float, kQuantizationBlock> second;
  const float old_first_scale = first_scale;
  const float old_second_scale = second_scale;
  // Separate loops: the compiler gives up on wide vectors where bytes and square roots mix.
#pragma omp simd
  for (int i = 0; i < kQuantizationBlock; ++i) {
    first[i] = decode_first(first_codes[i], old_first_scale);
    second[i] = decode_second(second_codes[i], old_second_scale);
  }
  update(values, gradients, first.data(), second.data(), kQuantizationBlock, factors);
  // Non-negative floats sort like their bit patterns, and an integer maximum vectorizes.
  std::uint32_t first_top = 0;
  std::uint32_t second_top = 0;
  for (int i = 0; i < kQuantizationBlock; ++i) {
    first_top = std::max(first_top, bits_of(fabsf(first[i])));
    second_top = std::max(second_top, bits_of(second[i]));
  }
  first_scale = float_of(first_top);
  second_scale = float_of(second_top);
  const float first_inverse = inverse_scale(first_scale);
  const float second_inverse = inverse_scale(second_scale);
#pragma omp simd
  for (int i = 0; i < kQuantizationBlock; ++i) {
    const std::uint32_t noise = keyed_bits(key, i);
    first_codes[i] = static_cast<std::uint8_t>(encode_first(first[i], first_inverse, noise));
    second_codes[i] = static_cast<std::uint8_t>(encode_second(second[i], second_inverse, noise));
  }
}

float scalar(const at::Tensor& tensor) { return *tensor.const_data_ptr<float>(); }

}  // namespace

// Unlike ATen's fused AdamW, this does not write the unscaled gradients back to memory.
void adamw(const AdamTensors& tensors, const AdamStep& step) {
  if (scalar(step.skip) != 0) return;
  const AdamFactors factors = adam_factors(step.rates, scalar(step.count), scalar(step.divisor));
  for (std::size_t i = 0; i < tensors.values.size(); ++i) {
    auto* values = tensors.values[i].data_ptr<float>();
    const auto* gradients = tensors.gradients[i].const_data_ptr<float>();
    auto* first = tensors.first[i].data_ptr<float>();
    auto* second = tensors.second[i].data_ptr<float>();
    at::parallel_for(0, tensors.values[i].numel(), kGrain,
                     [&](std::int64_t begin, std::int64_t end) {
                       update(values + begin, gradients + begin, first + begin, second + begin,
                              end - begin, factors);
                     });
  }
}

void adamw_8bit(const QuantizedAdamTensors& tensors, const AdamStep& step,
                std::uint32_t rounding_key) {
  if (scalar(step.skip) != 0) return;
  const AdamFactors factors = adam_factors(step.rates, scalar(step.count), scalar(step.divisor));
  auto* values = tensors.values.data_ptr<float>();
  const auto* gradients = tensors.gradients.const_data_ptr<float>();
  auto* first = tensors.first.data_ptr<std::uint8_t>();
  auto* second = tensors.second.data_ptr<std::uint8_t>();
  auto* first_scales = tensors.first_scales.data_ptr<float>();
  auto* second_scales = tensors.second_scales.data_ptr<float>();
  const auto update_blocks = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t block = begin; block < end; ++block) {
      const std::int64_t start = block * kQuantizationBlock;
      update_block(values + start, gradients + start, first + start, second + start,
                   first_scales[block], second_scales[block], advance_key(rounding_key, start),
                   factors);
    }
  };
  at::parallel_for(0, tensors.first_scales.numel(), row_grain(kQuantizationBlock), update_blocks);
}

}  // namespace lockstep::cpu

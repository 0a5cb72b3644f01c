#pragma once

#include <cmath>
#include <cstdint>

// The arithmetic that the CPU and CUDA kernels share, so that tests without a GPU cover it. It has
// no branches that stop a CPU loop from vectorizing.

#ifdef __CUDACC__
#define LOCKSTEP_SHARED __host__ __device__ __forceinline__
#else
#define LOCKSTEP_SHARED [[gnu::always_inline]] inline
#endif

namespace lockstep::arithmetic {

inline constexpr std::uint32_t kCounterStep = 0x9e3779b9U;
// Both are below 2^31, so that the reference implementation can multiply in int64 without overflow.
inline constexpr std::uint32_t kFirstMultiplier = 0x21f0aaadU;
inline constexpr std::uint32_t kSecondMultiplier = 0x735a2d97U;

/// A counter-based random number generator: hashes a key and a counter to 32 bits. The result can
/// be used as a key itself.
LOCKSTEP_SHARED std::uint32_t keyed_bits(std::uint32_t key, std::uint32_t counter) {
  std::uint32_t x = key + (counter * kCounterStep);
  x = (x ^ (x >> 16U)) * kFirstMultiplier;
  x = (x ^ (x >> 15U)) * kSecondMultiplier;
  return x ^ (x >> 15U);
}

/// Skips ahead: keyed_bits(advance_key(key, n), i) equals keyed_bits(key, n + i).
LOCKSTEP_SHARED std::uint32_t advance_key(std::uint32_t key, std::int64_t counter) {
  return key + (static_cast<std::uint32_t>(counter) * kCounterStep);
}

struct DropRate {
  /// An element is dropped if its random bits are below this.
  std::uint32_t threshold;
  float kept_factor;
};

inline DropRate drop_rate(double rate) {
  return {static_cast<std::uint32_t>(rate * 4294967296.0), static_cast<float>(1 / (1 - rate))};
}

LOCKSTEP_SHARED float dropout_factor(std::uint32_t key, std::uint32_t column, DropRate rate) {
  return keyed_bits(key, column) >= rate.threshold ? rate.kept_factor : 0.0F;
}

LOCKSTEP_SHARED std::uint32_t bits_of(float value) {
#ifdef __CUDA_ARCH__
  return __float_as_uint(value);
#else
  return __builtin_bit_cast(std::uint32_t, value);
#endif
}

LOCKSTEP_SHARED float float_of(std::uint32_t bits) {
#ifdef __CUDA_ARCH__
  return __uint_as_float(bits);
#else
  return __builtin_bit_cast(float, bits);
#endif
}

/// e^x to about 2e-7, for x up to 80. NaN stays NaN. Below -60 it gives 0, which keeps denormal
/// numbers, slow on many CPUs, out of the matmuls that follow.
LOCKSTEP_SHARED float exponential(float x) {
  const float bounded = x > 80.0F ? 80.0F : x;
  // x = n ln 2 + r. Adding 1.5 * 2^23 rounds n and leaves it in the low bits.
  const float shifted = (bounded * 1.44269504F) + 12582912.0F;
  const float n = shifted - 12582912.0F;
  const float r = (bounded - (n * 0.693359375F)) + (n * 2.12194440e-4F);
  float series = 1.0F / 720;
  series = (series * r) + (1.0F / 120);
  series = (series * r) + (1.0F / 24);
  series = (series * r) + (1.0F / 6);
  series = (series * r) + 0.5F;
  series = (series * r) + 1.0F;
  series = (series * r) + 1.0F;
  const float result = series * float_of((bits_of(shifted) + 127U) << 23U);
  return x < -60.0F ? 0.0F : result;
}

/// The gradient of the cross-entropy with respect to one logit, times `scale`. `log_sum` is the
/// row's logsumexp.
LOCKSTEP_SHARED float logit_gradient(float logit, float log_sum, bool is_target, float scale) {
  return (exponential(logit - log_sum) - (is_target ? 1.0F : 0.0F)) * scale;
}

// 8-bit optimizer state, quantized blockwise. A value is stored as its ratio to the block's absmax,
// as a small float with three mantissa bits. The second moment has five exponent bits; the first
// has a sign and four. Rounding is stochastic, or the second moment's steps of 0.1% would all round
// away.

inline constexpr int kQuantizationBlock = 256;
inline constexpr unsigned kDroppedBits = 20;
inline constexpr std::uint32_t kDroppedMask = (1U << kDroppedBits) - 1;
inline constexpr int kCodeOfOne = 0x3f800000U >> kDroppedBits;
inline constexpr int kFirstTopCode = 127;
inline constexpr int kSecondTopCode = 255;
inline constexpr int kSignCode = 128;
inline constexpr unsigned kFirstNoiseShift = 12;
inline constexpr float kSmallestScale = 1e-30F;

LOCKSTEP_SHARED int encode_ratio(float ratio, std::uint32_t noise, int top_code) {
  const auto rounded = static_cast<int>((bits_of(ratio) + (noise & kDroppedMask)) >> kDroppedBits);
  const int code = rounded - kCodeOfOne + top_code;
  return code < 0 ? 0 : (code > top_code ? top_code : code);
}

LOCKSTEP_SHARED float decode_ratio(int code, int top_code) {
  return float_of(static_cast<std::uint32_t>(code + kCodeOfOne - top_code) << kDroppedBits);
}

LOCKSTEP_SHARED float inverse_scale(float scale) {
  return 1.0F / (scale > kSmallestScale ? scale : kSmallestScale);
}

LOCKSTEP_SHARED int encode_first(float moment, float inverse, std::uint32_t noise) {
  const int code = encode_ratio(fabsf(moment) * inverse, noise >> kFirstNoiseShift, kFirstTopCode);
  return code + (moment < 0 ? kSignCode : 0);
}

LOCKSTEP_SHARED float decode_first(int code, float scale) {
  const int magnitude = code >= kSignCode ? code - kSignCode : code;
  const float value = magnitude == 0 ? 0.0F : decode_ratio(magnitude, kFirstTopCode) * scale;
  return code >= kSignCode ? -value : value;
}

LOCKSTEP_SHARED int encode_second(float moment, float inverse, std::uint32_t noise) {
  return encode_ratio(moment * inverse, noise, kSecondTopCode);
}

/// Code 0 decodes to a small value, not zero, so that no update divides by an underflowed moment.
LOCKSTEP_SHARED float decode_second(int code, float scale) {
  return decode_ratio(code, kSecondTopCode) * scale;
}

struct AdamRates {
  double learning_rate, beta1, beta2, epsilon, weight_decay;
};

/// The coefficients of one AdamW step, which are the same for every element.
struct AdamFactors {
  float gradient, first_keep, first_take, second_keep, second_take;
  float decay, step_size, second_correction, epsilon;
};

LOCKSTEP_SHARED AdamFactors adam_factors(const AdamRates& rates, double count, float divisor) {
  return {1.0F / divisor,
          static_cast<float>(rates.beta1),
          static_cast<float>(1 - rates.beta1),
          static_cast<float>(rates.beta2),
          static_cast<float>(1 - rates.beta2),
          static_cast<float>(1 - (rates.learning_rate * rates.weight_decay)),
          static_cast<float>(rates.learning_rate / (1 - pow(rates.beta1, count))),
          static_cast<float>(1 / sqrt(1 - pow(rates.beta2, count))),
          static_cast<float>(rates.epsilon)};
}

LOCKSTEP_SHARED void adam_update(float& value, float gradient, float& first, float& second,
                                 const AdamFactors& f) {
  const float g = gradient * f.gradient;
  first = (f.first_keep * first) + (f.first_take * g);
  second = (f.second_keep * second) + (f.second_take * g * g);
  const float denominator = (sqrtf(second) * f.second_correction) + f.epsilon;
  value = (value * f.decay) - (f.step_size * first / denominator);
}

}  // namespace lockstep::arithmetic

#include "lockstep/ops/adamw.h"

#include <ATen/ops/full.h>
#include <ATen/ops/pow.h>
#include <ATen/ops/rsub.h>

#include "keyed_bits.h"

namespace lockstep::reference {
namespace {

using namespace arithmetic;

struct Updated {
  at::Tensor values, first, second;
};

Updated update(const at::Tensor& values, const at::Tensor& gradients, const at::Tensor& first,
               const at::Tensor& second, const AdamStep& step) {
  const AdamRates& rates = step.rates;
  const auto correction = [&](double beta) {
    return at::rsub(at::pow(beta, step.count.to(at::kDouble)), 1).to(at::kFloat);
  };
  const at::Tensor g = gradients.div(step.divisor);
  const at::Tensor m = first.mul(rates.beta1).add(g, 1 - rates.beta1);
  const at::Tensor v = second.mul(rates.beta2).addcmul(g, g, 1 - rates.beta2);
  const at::Tensor denominator = v.div(correction(rates.beta2)).sqrt().add(rates.epsilon);
  return {values.mul(1 - (rates.learning_rate * rates.weight_decay))
              .addcdiv(m.div(correction(rates.beta1)), denominator, -rates.learning_rate),
          m, v};
}

void store_unless_skipped(const at::Tensor& place, const at::Tensor& value, const AdamStep& step) {
  place.copy_(value.view(-1).to(place.scalar_type()).where(step.skip.eq(0), place));
}

at::Tensor blocks(const at::Tensor& flat) { return flat.view({-1, kQuantizationBlock}); }

at::Tensor decode(const at::Tensor& codes, int top_code, const at::Tensor& scales) {
  const at::Tensor bits = codes.add(kCodeOfOne - top_code).bitwise_left_shift(int{kDroppedBits});
  return bits.view(at::kFloat).mul(scales.unsqueeze(1));
}

at::Tensor encode(const at::Tensor& magnitudes, const at::Tensor& scales, const at::Tensor& noise,
                  int top_code) {
  const at::Tensor ratios =
      magnitudes.mul(scales.clamp_min(kSmallestScale).reciprocal().unsqueeze(1));
  const at::Tensor bits = ratios.view(at::kInt).add(noise.bitwise_and(std::int64_t{kDroppedMask}));
  return bits.bitwise_right_shift(int{kDroppedBits}).add(top_code - kCodeOfOne).clamp(0, top_code);
}

}  // namespace

void adamw(const AdamTensors& tensors, const AdamStep& step) {
  for (std::size_t i = 0; i < tensors.values.size(); ++i) {
    const Updated next =
        update(tensors.values[i], tensors.gradients[i], tensors.first[i], tensors.second[i], step);
    store_unless_skipped(tensors.values[i], next.values, step);
    store_unless_skipped(tensors.first[i], next.first, step);
    store_unless_skipped(tensors.second[i], next.second, step);
  }
}

void adamw_8bit(const QuantizedAdamTensors& tensors, const AdamStep& step,
                std::uint32_t rounding_key) {
  const at::Tensor first_codes = blocks(tensors.first).to(at::kInt);
  const at::Tensor magnitudes = first_codes.bitwise_and(kFirstTopCode);
  const at::Tensor first =
      decode(magnitudes, kFirstTopCode, tensors.first_scales).mul(magnitudes.ne(0));
  const at::Tensor second =
      decode(blocks(tensors.second).to(at::kInt), kSecondTopCode, tensors.second_scales);
  const Updated next = update(blocks(tensors.values), blocks(tensors.gradients),
                              first.where(first_codes.lt(kSignCode), first.neg()), second, step);

  const at::Tensor key =
      at::full({}, std::int64_t{rounding_key}, tensors.values.options().dtype(at::kLong));
  const at::Tensor noise = blocks(keyed_bits(key, tensors.values.numel()));
  const at::Tensor first_scales = next.first.abs().amax(1);
  const at::Tensor second_scales = next.second.amax(1);
  const at::Tensor next_codes =
      encode(next.first.abs(), first_scales, noise.bitwise_right_shift(int{kFirstNoiseShift}),
             kFirstTopCode);
  store_unless_skipped(tensors.values, next.values, step);
  store_unless_skipped(tensors.first, next_codes.add(next.first.lt(0), kSignCode), step);
  store_unless_skipped(tensors.second, encode(next.second, second_scales, noise, kSecondTopCode),
                       step);
  store_unless_skipped(tensors.first_scales, first_scales, step);
  store_unless_skipped(tensors.second_scales, second_scales, step);
}

}  // namespace lockstep::reference

#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/arange.h>

#include "lockstep/ops/arithmetic.h"
#include "lockstep/ops/dropout.h"

namespace lockstep::reference {

/// arithmetic::keyed_bits for `count` counters from `first`, as a new last dimension. ATen has no
/// unsigned arithmetic, so this works in the low 32 bits of int64.
inline at::Tensor keyed_bits(const at::Tensor& keys, std::int64_t count, std::int64_t first = 0) {
  constexpr std::int64_t kLowHalf = 0xffffffff;
  const auto fold = [](const at::Tensor& x, int shift) {
    return x.bitwise_xor(x.bitwise_right_shift(shift));
  };
  const at::Tensor counters = at::arange(first, first + count, keys.options().dtype(at::kLong));
  at::Tensor x = keys.to(at::kLong).unsqueeze(-1);
  x = x.add(counters, std::int64_t{arithmetic::kCounterStep}).bitwise_and(kLowHalf);
  x = fold(x, 16).mul(std::int64_t{arithmetic::kFirstMultiplier}).bitwise_and(kLowHalf);
  x = fold(x, 15).mul(std::int64_t{arithmetic::kSecondMultiplier}).bitwise_and(kLowHalf);
  return fold(x, 15);
}

/// One key per row of the mask.
inline at::Tensor site_keys(const DropoutMask& mask) {
  return keyed_bits(mask.row_keys, 1, mask.site).squeeze(-1);
}

/// 0 or 1 / (1 - rate), for `columns` elements under each key.
inline at::Tensor dropout_factors(const at::Tensor& keys, std::int64_t columns, double rate) {
  const auto [threshold, kept_factor] = arithmetic::drop_rate(rate);
  return keyed_bits(keys, columns).ge(std::int64_t{threshold}).to(at::kFloat).mul(kept_factor);
}

}  // namespace lockstep::reference

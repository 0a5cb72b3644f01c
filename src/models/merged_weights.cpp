// A parameter as a saved model holds it.

#include <algorithm>

#include "lockstep/base/rounding.h"
#include "lockstep/models/parameters.h"

namespace lockstep {
namespace {

/// `count` values from `first` on, in the order of the codes.
at::Tensor dequantized(const Nf4Matrix& matrix, const WeightShard& part, std::int64_t first,
                       std::int64_t count) {
  const std::int64_t block = first / Nf4Scales::kBlock;
  const std::int64_t start = block * Nf4Scales::kBlock;
  const at::Tensor values = part.value.new_empty({first + count - start}, matrix.dtype);
  DequantizeNf4Op* dequantize = values.is_cpu() ? cpu::dequantize_nf4 : reference::dequantize_nf4;
  dequantize(part.value.slice(0, (start - part.first) / 2), matrix.scales, block, values);
  return values.slice(0, first - start);
}

/// A flat range of the values that layers see.
at::Tensor held_elements(const Parameter& parameter, std::int64_t first, std::int64_t count) {
  const std::vector<WeightShard> parts = parameter.parts();
  const WeightShard& part = *(std::ranges::upper_bound(parts, first, {}, &WeightShard::first) - 1);
  if (!parameter.nf4) return part.value.narrow(0, first - part.first, count);
  if (!parameter.nf4->transposed) return dequantized(*parameter.nf4, part, first, count);
  const at::Tensor all = dequantized(*parameter.nf4, part, 0, parameter.elements());
  return all.view({parameter.shape[1], parameter.shape[0]}).t().reshape(-1).narrow(0, first, count);
}

}  // namespace

at::Tensor Parameter::merged_elements(std::int64_t first, std::int64_t count) const {
  at::Tensor values = held_elements(*this, first, count)
                          .to(at::kFloat, /*non_blocking=*/false, /*copy=*/token_rows.has_value());
  const std::int64_t width = shape.back();
  for (std::int64_t i = 0; token_rows && i < std::ssize(token_rows->tokens); ++i) {
    const std::int64_t row = token_rows->tokens[i] * width;
    const std::int64_t begin = std::max(row, first);
    const std::int64_t end = std::min(row + width, first + count);
    if (begin >= end) continue;
    values.slice(0, begin - first, end - first)
        .copy_(token_rows->rows->value[i].slice(0, begin - row, end - row));
  }
  if (!adaptation) return values;
  const auto& [down, up, scale, transposed] = *adaptation;
  const at::Tensor left = (transposed ? down->value.t() : up->value)
                              .slice(0, first / width, divide_up(first + count, width));
  const at::Tensor right = transposed ? up->value.t() : down->value;
  // In fp64, so that neither tf32 nor the order of a sum reaches the saved model.
  const at::Tensor product = left.to(at::kDouble).mm(right.to(at::kDouble));
  return values.to(at::kDouble)
      .add_(product.view(-1).narrow(0, first % width, count), scale)
      .to(at::kFloat);
}

at::Tensor Parameter::merged_rows(std::int64_t first, std::int64_t count) const {
  const std::int64_t width = elements() / shape[0];
  std::vector<std::int64_t> rows = shape;
  rows[0] = count;
  return merged_elements(first * width, count * width).view(rows);
}

}  // namespace lockstep

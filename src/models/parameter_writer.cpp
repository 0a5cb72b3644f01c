#include "parameter_writer.h"

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <bit>

#include "lockstep/base/hash.h"
#include "lockstep/base/rounding.h"

namespace lockstep {
namespace {

struct Overlap {
  std::int64_t begin, end;

  Overlap(const WeightShard& shard, std::int64_t first, std::int64_t count)
      : begin(std::max(first, shard.first)),
        end(std::min(first + count, shard.first + shard.count)) {}
  explicit operator bool() const { return begin < end; }

  /// Of a tensor that starts at `first` and has one entry for `unit` elements.
  [[nodiscard]] at::Tensor of(const at::Tensor& flat, std::int64_t first,
                              std::int64_t unit = 1) const {
    return flat.slice(0, (begin - first) / unit, divide_up(end - first, unit));
  }
};

}  // namespace

std::uint64_t digest_of(const std::string& name, std::int64_t first, const at::Tensor& values) {
  constexpr std::int64_t kGrain = 1 << 16;
  const float* value = values.const_data_ptr<float>();
  const auto sum = [&](std::int64_t begin, std::int64_t end, std::uint64_t total) {
    for (std::int64_t i = begin; i < end; ++i) {
      const auto place = static_cast<std::uint32_t>(first + i) * 0x9e3779b1U;
      total += std::uint64_t{std::bit_cast<std::uint32_t>(value[i])} * (place | 1U);
    }
    return total;
  };
  return (hash64(name) | 1U) *
         at::parallel_reduce(0, values.numel(), kGrain, std::uint64_t{0}, sum, std::plus());
}

ParameterWriter::ParameterWriter(const Parameter& parameter, WeightDigest& digest)
    : parameter_(&parameter), digest_(&digest), held_(parameter.parts()) {
  std::erase_if(held_, [](const WeightShard& part) { return !part.value.defined(); });
  // Every rank has the operands of sharded master weights, and all the scales of a 4-bit matrix.
  wants_all_ = parameter.operand.defined() || parameter.nf4;
  holds_any_ = wants_all_ || !parameter.shards.empty();
}

bool ParameterWriter::wants(std::int64_t first, std::int64_t count) const {
  return wants_all_ || std::ranges::any_of(held_, [&](const WeightShard& part) {
           return static_cast<bool>(Overlap(part, first, count));
         });
}

at::Tensor ParameterWriter::chunk(std::int64_t first, std::int64_t count) const {
  const at::Tensor& value = parameter_->value;
  const bool in_place = value.defined() && value.is_cpu() && value.scalar_type() == at::kFloat;
  return in_place ? value.view(-1).narrow(0, first, count) : at::empty({count}, at::kFloat);
}

void ParameterWriter::write(std::int64_t first, const at::Tensor& chunk) {
  const Parameter& parameter = *parameter_;
  if (wants_all_) digest_->whole += digest_of(parameter.name, first, chunk);
  if (parameter.nf4) {
    quantize(first, chunk);
    return;
  }
  for (const WeightShard& part : held_) {
    const Overlap overlap(part, first, chunk.numel());
    if (!overlap) continue;
    const at::Tensor values = overlap.of(chunk, first);
    overlap.of(part.value, part.first).copy_(values);
    if (!wants_all_) digest_->own_shards += digest_of(parameter.name, overlap.begin, values);
  }
  if (!parameter.value.defined() && parameter.operand.defined())
    parameter.operand.view(-1).narrow(0, first, chunk.numel()).copy_(chunk);
}

void ParameterWriter::quantize(std::int64_t first, const at::Tensor& chunk) {
  const Parameter& parameter = *parameter_;
  Nf4Matrix& matrix = *parameter.nf4;
  const std::int64_t count = chunk.numel();
  // transformers casts a model to its dtype before it quantizes it.
  at::Tensor values = chunk.to(matrix.dtype).to(at::kFloat);
  if (matrix.transposed) values = values.view(parameter.shape).t().contiguous();
  if (first == 0)
    absmax_ = at::empty({divide_up(parameter.elements(), Nf4Scales::kBlock)}, at::kFloat);
  const at::Tensor codes = at::empty({divide_up(count, 2)}, at::kByte);
  quantize_nf4(values, codes, absmax_.slice(0, first / Nf4Scales::kBlock));
  for (const WeightShard& part : held_) {
    if (const Overlap overlap(part, first, count); overlap)
      overlap.of(part.value, part.first, 2).copy_(overlap.of(codes, first, 2));
  }
  if (first + count == parameter.elements())
    matrix.scales = quantize_nf4_scales(absmax_).to(matrix.scales.codes.device());
}

}  // namespace lockstep

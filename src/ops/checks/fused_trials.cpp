#include <cmath>

#include "lockstep/base/rounding.h"
#include "trials.h"

namespace lockstep::trials {
namespace {

/// Filled with NaN, to expose a kernel that reads the old content.
GradientSlot fresh_slot(const Inputs& in, std::int64_t size, Outputs& outputs) {
  return {outputs.emplace_back(in.zeros({size}, at::kFloat).fill_(NAN))};
}

GradientSlot used_slot(Inputs& in, std::int64_t size, Outputs& outputs) {
  return {outputs.emplace_back(in.random({size}, at::kFloat)), /*accumulate=*/true};
}

/// The half-precision copy that an optimizer keeps up to date, if the target has one.
at::Tensor operands_for(const Inputs& in, std::int64_t size) {
  return in.target.dtype == at::kFloat ? at::Tensor() : in.zeros({size}, in.target.dtype);
}

at::Tensor part_of(const at::Tensor& flat, std::int64_t first, std::int64_t count) {
  return flat.defined() ? flat.narrow(0, first, count) : flat;
}

/// Two implementations may round differently, so each one's half-precision copy is compared with
/// its own fp32 values.
void add_operand_check(const at::Tensor& operands, const at::Tensor& values, Outputs& outputs) {
  if (operands.defined()) outputs.push_back(operands.eq(values.to(operands.scalar_type())));
}

}  // namespace

// Mimics a block's two norms: the second call takes the first's gradient as `later`.
Outputs residual_norm(const Ops& ops, Inputs& in) {
  const OpsTarget& target = in.target;
  const std::int64_t width = target.hidden;
  const auto fp32 = [&] { return in.random({kRows, width}, at::kFloat); };
  Outputs outputs;
  ResidualGradient later;
  for (const double rate : {0.0, 0.25}) {
    const ResidualNormProblem problem{in.norm(), in.random({kRows, width}), in.mask(kRows, rate),
                                      target.dtype,
                                      /*y_fp32=*/true};
    const ResidualNormResult result = ops.fused.residual_norm.forward(ops, problem);
    NormProblem norm = problem.norm;
    norm.x = result.sum;
    later = ops.fused.residual_norm.backward(
        ops, {.norm = norm,
              .statistics = result.statistics,
              .dy = in.random({kRows, width}),
              .dy_fp32 = target.causal ? at::Tensor() : fp32(),
              .later = later,
              .dtype = target.dtype,
              .has_branch = true,
              .may_split = true,
              .mask = problem.mask,
              .weight = fresh_slot(in, width, outputs),
              .bias = in.has_norm_bias() ? used_slot(in, width, outputs) : GradientSlot(),
              .branch_bias = used_slot(in, width, outputs)});
    outputs.insert(outputs.end(),
                   {result.sum, result.y, result.y_fp32, later.fp32(), later.branch});
  }
  return outputs;
}

Outputs mlp_activation(const Ops& ops, Inputs& in) {
  const std::int64_t width = in.target.intermediate;
  const bool gated = in.target.gated_mlp;
  const at::Tensor both = in.random({kRows, (gated ? 2 : 1) * width}).mul(3);
  MlpActivation problem{
      in.target.activation, both.narrow(1, 0, width), {}, in.random({width}, at::kFloat)};
  Outputs outputs;
  MlpActivationGradients gradients{problem.x, {}, fresh_slot(in, width, outputs)};
  if (gated) {
    problem.factor = gradients.factor = both.narrow(1, width, width);
    problem.factor_bias = in.random({width}, at::kFloat);
    gradients.factor_bias = used_slot(in, width, outputs);
  }
  const at::Tensor y = ops.fused.mlp_activation.forward(ops, problem);
  const at::Tensor dy = in.random({kRows, width});
  ops.fused.mlp_activation.backward(ops, problem, dy, gradients, /*restore_y=*/true);
  outputs.insert(outputs.end(), {y, dy, both});
  return outputs;
}

Outputs qkv(const Ops& ops, Inputs& in) {
  const OpsTarget& target = in.target;
  const std::int64_t size = target.head_size;
  const std::vector heads = {target.heads, in.key_heads(), in.key_heads()};
  const auto stacked = [&] {
    return in.split(in.random({kRows, heads[0] + (2 * heads[1]), size}));
  };
  QkvProblem problem{.projected = stacked(), .epsilon = 1e-2};
  Outputs outputs;
  QkvSlots slots{{fresh_slot(in, heads[0] * size, outputs)},
                 {used_slot(in, heads[1] * size, outputs)},
                 {fresh_slot(in, heads[2] * size, outputs)}};
  if (target.rotary) problem.angles = in.angles();
  if (target.rotary && target.qk_norm) {
    problem.query_norm = {in.random({size}, at::kFloat)};
    problem.key_norm = {in.random({size}, at::kFloat)};
    slots.q.norm_weight = used_slot(in, size, outputs);
    slots.k.norm_weight = fresh_slot(in, size, outputs);
  }
  const Qkv result = ops.fused.qkv.forward(ops, problem);
  const Qkv from = stacked();
  const Qkv to = stacked();
  ops.fused.qkv.backward(ops, problem, {from.q.contiguous(), from.k.contiguous(), from.v}, to,
                         slots);
  outputs.insert(outputs.end(), {result.q, result.k, result.v, to.q, to.k, to.v});
  return outputs;
}

Outputs capped_cross_entropy(const Ops& ops, Inputs& in) {
  const std::int64_t classes = in.target.vocabulary;
  const at::Tensor logits = in.logits();
  const at::Tensor targets = in.targets();
  const auto run = [&](const at::Tensor& scale) {
    return ops.fused.capped_cross_entropy(ops, logits, targets, classes, scale, 5);
  };
  return {run({}), run(in.scalar(64)), logits};
}

Outputs squared_norm(const Ops& ops, Inputs& in) {
  return {ops.fused.squared_norm(ops, in.random({70000}, at::kFloat).split(40001))()};
}

Outputs multi_adamw(const Ops& ops, Inputs& in) {
  constexpr std::int64_t kBlock = arithmetic::kQuantizationBlock;
  constexpr std::int64_t kSize = 70 * kBlock;
  const bool quantized = in.target.quantized_state;
  const at::Tensor moments = in.zeros({2, kSize}, quantized ? at::kByte : at::kFloat);
  const at::Tensor scales = in.zeros({2, kSize / kBlock}, at::kFloat);
  const at::Tensor operands = operands_for(in, kSize);
  at::Tensor last_values;
  Outputs outputs = run_updates(
      in, kSize, [&](const at::Tensor& values, const at::Tensor& gradients, const AdamStep& step) {
        const auto piece = [&](std::int64_t first, std::int64_t count, bool decays) {
          const auto part = [&](const at::Tensor& flat) { return part_of(flat, first, count); };
          const auto scale = [&](int moment) {
            return quantized ? part_of(scales[moment], first / kBlock, count / kBlock)
                             : at::Tensor();
          };
          return AdamPiece{{part(values), part(gradients), part(moments[0]), part(moments[1]),
                            scale(0), scale(1)},
                           part(operands),
                           decays};
        };
        ops.fused.multi_adamw(ops, {piece(0, kBlock, false), piece(kBlock, kSize - kBlock, true)})(
            step, {12345, 678});
        last_values = values;
      });
  add_operand_check(operands, last_values, outputs);
  return outputs;
}

Outputs adafactor(const Ops& ops, Inputs& in) {
  constexpr std::int64_t kMatrixRows = 300;
  const std::int64_t width = in.target.hidden;
  const std::int64_t matrix = kMatrixRows * width;
  const at::Tensor by_row = in.zeros({kMatrixRows}, at::kFloat);
  const at::Tensor by_column = in.zeros({2, width}, at::kFloat);
  const at::Tensor operands = operands_for(in, matrix + width);
  at::Tensor last_values;
  Outputs outputs = run_updates(
      in, matrix + width,
      [&](const at::Tensor& values, const at::Tensor& gradients, const AdamStep& step) {
        const auto rows = [&](const at::Tensor& flat) {
          return flat.defined() ? flat.narrow(0, 0, matrix).view({kMatrixRows, width}) : flat;
        };
        const auto rest = [&](const at::Tensor& flat) { return part_of(flat, matrix, width); };
        ops.fused.adafactor(
            ops, {{rows(values), rows(gradients), rows(operands), by_row, by_column[0], true},
                  {rest(values), rest(gradients), rest(operands), {}, by_column[1], false}})(
            {step.rates.learning_rate, step.rates.weight_decay, step.count, step.divisor,
             step.skip});
        last_values = values;
      });
  outputs.insert(outputs.end(), {by_row, by_column});
  add_operand_check(operands, last_values, outputs);
  return outputs;
}

Outputs dequantize_nf4(const Ops& ops, Inputs& in) {
  constexpr std::int64_t kValues = (300 * Nf4Scales::kBlock) + 22;  // Two groups and a short block
  const at::Tensor codes = at::zeros({kValues / 2}, at::kByte);
  const at::Tensor absmax = at::zeros({divide_up(kValues, Nf4Scales::kBlock)});
  quantize_nf4(in.random({kValues}, at::kFloat).cpu(), codes, absmax);
  const at::Tensor out = in.zeros({kValues}, in.target.dtype);
  ops.fused.dequantize_nf4(codes.to(out.device()), quantize_nf4_scales(absmax).to(out.device()), 0,
                           out);
  return {out};
}

}  // namespace lockstep::trials

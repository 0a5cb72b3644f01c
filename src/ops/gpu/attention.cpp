#include "lockstep/ops/attention.h"

#include <ATen/Context.h>
#include <ATen/ops/_efficient_attention_backward.h>
#include <ATen/ops/_efficient_attention_forward.h>
#include <ATen/ops/_flash_attention_backward.h>
#include <ATen/ops/_flash_attention_forward.h>

#include <mutex>

#include "lockstep/base/hash.h"

namespace lockstep::gpu {
namespace {

/// Seeding before every call makes the mask repeat under recomputation and after a resume.
void seed_dropout(const AttentionProblem& problem) {
  if (problem.dropout.rate == 0) return;
  at::Generator generator = at::globalContext().defaultGenerator(problem.q.device());
  const std::scoped_lock lock(generator.mutex());
  generator.set_current_seed(mix(problem.fused_dropout_seed, problem.dropout.site));
}

std::optional<std::int64_t> if_windowed(const AttentionProblem& problem, std::int64_t value) {
  return problem.window > 0 ? std::optional(value) : std::nullopt;
}

void store(const AttentionGradients& gradients, const at::Tensor& dq, const at::Tensor& dk,
           const at::Tensor& dv) {
  gradients.q.copy_(dq.view_as(gradients.q));
  gradients.k.copy_(dk.view_as(gradients.k));
  gradients.v.copy_(dv.view_as(gradients.v));
}

AttentionResult flash_forward(const AttentionProblem& p) {
  seed_dropout(p);
  auto [output, log_sums, generator_state, unused, debug_mask] = at::_flash_attention_forward(
      p.q, p.k, p.v, p.queries->device_offsets, p.keys->device_offsets, p.queries->longest,
      p.keys->longest, p.dropout.rate, p.causal, /*return_debug_mask=*/false, p.scale,
      if_windowed(p, p.window - 1), if_windowed(p, 0));
  return {output.contiguous(), {log_sums, generator_state, unused}};
}

void flash_backward(const AttentionProblem& p, const AttentionResult& result,
                    const at::Tensor& d_output, const AttentionGradients& gradients) {
  const auto [dq, dk, dv] = at::_flash_attention_backward(
      d_output, p.q, p.k, p.v, result.output, result.saved[0], p.queries->device_offsets,
      p.keys->device_offsets, p.queries->longest, p.keys->longest, p.dropout.rate, p.causal,
      result.saved[1], result.saved[2], p.scale, if_windowed(p, p.window - 1), if_windowed(p, 0));
  store(gradients, dq, dk, dv);
}

std::int64_t mask_type(const AttentionProblem& p) {
  constexpr std::int64_t kNone = 0;
  constexpr std::int64_t kCausalFromFirst = 1;
  constexpr std::int64_t kCausalFromLast = 2;
  if (!p.causal) return kNone;
  return p.q.size(0) == p.k.size(0) ? kCausalFromFirst : kCausalFromLast;
}

AttentionResult efficient_forward(const AttentionProblem& p) {
  seed_dropout(p);
  auto [output, log_sums, seed, offset, longest_q, longest_k] = at::_efficient_attention_forward(
      p.q.unsqueeze(0), p.k.unsqueeze(0), p.v.unsqueeze(0), /*bias=*/{}, p.queries->device_offsets,
      p.keys->device_offsets, p.queries->longest, p.keys->longest, p.dropout.rate, mask_type(p),
      /*compute_log_sumexp=*/true, p.scale, /*seqlen_k=*/{}, if_windowed(p, p.window));
  return {output.squeeze(0).contiguous(), {log_sums, seed, offset}};
}

void efficient_backward(const AttentionProblem& p, const AttentionResult& result,
                        const at::Tensor& d_output, const AttentionGradients& gradients) {
  const auto [dq, dk, dv, d_bias] = at::_efficient_attention_backward(
      d_output.unsqueeze(0), p.q.unsqueeze(0), p.k.unsqueeze(0), p.v.unsqueeze(0), /*bias=*/{},
      result.output.unsqueeze(0), p.queries->device_offsets, p.keys->device_offsets,
      p.queries->longest, p.keys->longest, result.saved[0], p.dropout.rate, result.saved[1],
      result.saved[2], mask_type(p), /*bias_requires_grad=*/false, p.scale,
      /*num_splits_key=*/std::nullopt, if_windowed(p, p.window));
  store(gradients, dq, dk, dv);
}

}  // namespace

AttentionOp flash_attention() { return {flash_forward, flash_backward}; }

AttentionOp efficient_attention() { return {efficient_forward, efficient_backward}; }

}  // namespace lockstep::gpu

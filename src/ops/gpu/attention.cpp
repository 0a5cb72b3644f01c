#include "lockstep/ops/attention.h"

#include <ATen/Context.h>
#include <ATen/ops/_efficient_attention_backward.h>
#include <ATen/ops/_efficient_attention_forward.h>
#include <ATen/ops/_flash_attention_backward.h>
#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/cat.h>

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
  gradients.q.copy_(dq);
  sum_groups(gradients.k, dk);
  sum_groups(gradients.v, dv);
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

/// The rows of one call to the memory-efficient kernel.
struct Call {
  std::int64_t first_query, queries, first_key, keys;
  std::int64_t longest_query, longest_key;
  /// Empty for a single sequence.
  std::optional<at::Tensor> query_offsets, key_offsets;

  [[nodiscard]] at::Tensor query_rows(const at::Tensor& packed) const {
    return packed.narrow(0, first_query, queries).unsqueeze(0);
  }
  [[nodiscard]] at::Tensor key_rows(const at::Tensor& packed) const {
    return packed.narrow(0, first_key, keys).unsqueeze(0);
  }
  /// LibTorch 2.10's kernel takes no groups.
  [[nodiscard]] at::Tensor repeated_rows(const at::Tensor& packed, std::int64_t heads) const {
    return repeat_heads(key_rows(packed)[0], heads).unsqueeze(0);
  }
};

/// Given packed sequences, the kernel draws one dropout mask on the way forward and another on the
/// way back (its forward pass takes the longest key length to be 0). So with dropout, each sequence
/// gets a call of its own.
std::vector<Call> plan_calls(const AttentionProblem& p) {
  const Sequences& queries = *p.queries;
  const Sequences& keys = *p.keys;
  if (p.dropout.rate == 0) {
    return {{0, p.q.size(0), 0, p.k.size(0), queries.longest, keys.longest, queries.device_offsets,
             keys.device_offsets}};
  }
  std::vector<Call> calls;
  calls.reserve(queries.count());
  for (std::int64_t i = 0; i < queries.count(); ++i) {
    calls.push_back({queries.offsets[i], queries.length(i), keys.offsets[i], keys.length(i),
                     queries.length(i), keys.length(i)});
  }
  return calls;
}

AttentionResult efficient_forward(const AttentionProblem& p) {
  seed_dropout(p);
  AttentionResult result;
  std::vector<at::Tensor> outputs;
  for (const Call& call : plan_calls(p)) {
    auto [output, log_sums, seed, offset, longest_q, longest_k] = at::_efficient_attention_forward(
        call.query_rows(p.q), call.repeated_rows(p.k, p.q.size(1)),
        call.repeated_rows(p.v, p.q.size(1)), /*bias=*/{}, call.query_offsets, call.key_offsets,
        call.longest_query, call.longest_key, p.dropout.rate, mask_type(p),
        /*compute_log_sumexp=*/true, p.scale, /*seqlen_k=*/{}, if_windowed(p, p.window));
    outputs.push_back(output.squeeze(0));
    result.saved.insert(result.saved.end(), {log_sums, seed, offset});
  }
  result.output = outputs.size() == 1 ? outputs[0].contiguous() : at::cat(outputs);
  return result;
}

void efficient_backward(const AttentionProblem& p, const AttentionResult& result,
                        const at::Tensor& d_output, const AttentionGradients& gradients) {
  auto saved = result.saved.begin();
  for (const Call& call : plan_calls(p)) {
    const auto [dq, dk, dv, d_bias] = at::_efficient_attention_backward(
        call.query_rows(d_output), call.query_rows(p.q), call.repeated_rows(p.k, p.q.size(1)),
        call.repeated_rows(p.v, p.q.size(1)),
        /*bias=*/{}, call.query_rows(result.output), call.query_offsets, call.key_offsets,
        call.longest_query, call.longest_key, saved[0], p.dropout.rate, saved[1], saved[2],
        mask_type(p),
        /*bias_requires_grad=*/false, p.scale, /*num_splits_key=*/std::nullopt,
        if_windowed(p, p.window));
    store({call.query_rows(gradients.q)[0], call.key_rows(gradients.k)[0],
           call.key_rows(gradients.v)[0]},
          dq[0], dk[0], dv[0]);
    saved += 3;
  }
}

}  // namespace

AttentionOp flash_attention() { return {flash_forward, flash_backward}; }

AttentionOp efficient_attention() { return {efficient_forward, efficient_backward}; }

}  // namespace lockstep::gpu

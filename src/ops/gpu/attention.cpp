#include "lockstep/ops/attention.h"

#include <ATen/Context.h>
#include <ATen/ops/_efficient_attention_backward.h>
#include <ATen/ops/_efficient_attention_forward.h>
#include <ATen/ops/_flash_attention_backward.h>
#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "attention_gradients.h"
#include "lockstep/base/hash.h"
#include "lockstep/base/rounding.h"
#include "padding.h"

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

bool is_local(const AttentionProblem& p) {
  return !p.causal && p.reach > 0 && p.reach + 1 < p.keys->longest;
}

/// How many keys flash attention sees before a query, and after it.
std::optional<std::int64_t> keys_before(const AttentionProblem& p) {
  return is_local(p) ? p.reach : if_windowed(p, p.window - 1);
}
std::optional<std::int64_t> keys_after(const AttentionProblem& p) {
  return is_local(p) ? p.reach : if_windowed(p, 0);
}

/// Adapts a function that returns new gradient tensors to `AttentionOp::backward`.
template <auto kGradients>
void backward_into(const AttentionProblem& p, const AttentionResult& result,
                   const at::Tensor& d_output, const AttentionGradients& places) {
  const AttentionGradients d = kGradients(p, result, d_output);
  places.q.copy_(d.q);
  places.k.copy_(d.k);
  places.v.copy_(d.v);
}

AttentionResult flash_forward(const AttentionProblem& p) {
  seed_dropout(p);
  auto [output, log_sums, generator_state, unused, debug_mask] = at::_flash_attention_forward(
      p.q, p.k, p.v, p.queries->device_offsets, p.keys->device_offsets, p.queries->longest,
      p.keys->longest, p.dropout.rate, p.causal, /*return_debug_mask=*/false, p.scale,
      keys_before(p), keys_after(p));
  return {output.contiguous(), {log_sums, generator_state, unused}};
}

std::int64_t mask_type(const AttentionProblem& p) {
  constexpr std::int64_t kNone = 0;
  constexpr std::int64_t kCausalFromFirst = 1;
  constexpr std::int64_t kCausalFromLast = 2;
  if (!p.causal) return kNone;
  return p.q.size(0) == p.k.size(0) ? kCausalFromFirst : kCausalFromLast;
}

/// Given packed sequences, the memory-efficient kernel draws one dropout mask forward and another
/// backward (its forward pass takes the longest key length to be 0). So with dropout it gets a
/// padded batch, which exists only during the call. Local attention needs one for its mask, since
/// the kernel has only causal windows.
bool pads(const AttentionProblem& p) { return p.dropout.rate > 0 || is_local(p); }

/// With fewer queries than keys, padding would misalign the mask. Training never has that
/// case.
bool needs_reference(const AttentionProblem& p) {
  return pads(p) && (p.causal || is_local(p)) && p.q.size(0) != p.k.size(0);
}

/// Local attention's mask [sequences, longest, longest], aligned as the kernel requires. Padding
/// queries see each other, as a row with nothing to see has no softmax.
at::Tensor local_bias(const AttentionProblem& p) {
  const std::int64_t longest = p.keys->longest;
  const at::Tensor& offsets = p.keys->device_offsets;
  const at::Tensor positions = at::arange(longest, offsets.options());
  const at::Tensor real = positions.lt(offsets.diff().unsqueeze(1));
  const at::Tensor far = positions.gt(positions.add(p.reach).unsqueeze(1));
  at::Tensor bias =
      p.q.new_zeros({p.keys->count(), longest, divide_up(longest, kBiasAlignment) * kBiasAlignment})
          .narrow(2, 0, longest);
  return bias.masked_fill_(
      real.unsqueeze(1).ne(real.unsqueeze(2)).logical_or_(far).logical_or_(far.t()), -INFINITY);
}

/// The memory-efficient kernel's inputs, each [batch, rows, heads, head size].
struct EfficientInputs {
  at::Tensor k, v, q, output, d_output;
  std::optional<at::Tensor> bias, query_offsets, key_offsets;
};

/// `output` and `d_output` are for the backward pass.
EfficientInputs efficient_inputs(const AttentionProblem& p, const at::Tensor& output = {},
                                 const at::Tensor& d_output = {}) {
  // LibTorch 2.10's kernel does not support GQA.
  const std::int64_t heads = p.q.size(1);
  std::vector<SequenceRows> packed = {
      {repeat_heads(p.k, heads), p.keys}, {repeat_heads(p.v, heads), p.keys}, {p.q, p.queries}};
  if (output.defined())
    packed.insert(packed.end(), {{output, p.queries}, {d_output.contiguous(), p.queries}});
  // A causal mask hides the padding already, as it comes after every real query.
  PaddedBatch batch =
      pads(p) ? pad(packed, /*with_bias=*/!p.causal && !is_local(p)) : PaddedBatch();
  if (!pads(p)) {
    for (const SequenceRows& rows : packed) batch.tensors.push_back(rows.tensor.unsqueeze(0));
  }
  batch.tensors.resize(5);
  const std::vector<at::Tensor>& t = batch.tensors;
  EfficientInputs in{t[0], t[1], t[2], t[3], t[4]};
  if (const at::Tensor bias = is_local(p) ? local_bias(p) : batch.bias; bias.defined()) {
    // Not `expand`: the stride that it gives a size-1 dimension fails the kernel's alignment check.
    in.bias = bias.as_strided({bias.size(0), heads, p.queries->longest, bias.size(-1)},
                              {bias.stride(0), 0, is_local(p) ? bias.stride(1) : 0, 1});
  }
  if (!pads(p)) {
    in.query_offsets = p.queries->device_offsets;
    in.key_offsets = p.keys->device_offsets;
  }
  return in;
}

std::vector<at::Tensor> packed_results(const AttentionProblem& p,
                                       const std::vector<SequenceRows>& results) {
  if (pads(p)) return unpad(results);
  std::vector<at::Tensor> packed;
  packed.reserve(results.size());
  for (const SequenceRows& rows : results) packed.push_back(rows.tensor.squeeze(0));
  return packed;
}

/// The slice of the batch that one kernel call takes.
struct Run {
  std::int64_t first, count;

  [[nodiscard]] at::Tensor of(const at::Tensor& batch) const {
    return batch.narrow(0, first, count);
  }
  [[nodiscard]] std::optional<at::Tensor> of(const std::optional<at::Tensor>& batch) const {
    return batch ? std::optional(of(*batch)) : std::nullopt;
  }
};

/// LibTorch 2.10 indexes a call's scores with 32 bits forward and 64 backward, so past 2^31 scores
/// the two dropout masks differ. Only sequences of many thousand tokens need several calls.
std::vector<Run> runs_of(const EfficientInputs& in) {
  const std::int64_t batch = in.q.size(0);
  const std::int64_t scores = in.q.size(2) * in.q.size(1) * in.k.size(1);
  const std::int64_t most = std::max<std::int64_t>(1, INT32_MAX / scores);
  std::vector<Run> runs;
  for (std::int64_t first = 0; first < batch; first += most)
    runs.push_back({first, std::min(most, batch - first)});
  return runs;
}

at::Tensor joined(const std::vector<at::Tensor>& runs) {
  return runs.size() == 1 ? runs[0] : at::cat(runs);
}

AttentionResult efficient_forward(const AttentionProblem& p) {
  if (needs_reference(p)) return reference::attention().forward(p);
  seed_dropout(p);
  const EfficientInputs in = efficient_inputs(p);
  AttentionResult result;
  std::vector<at::Tensor> outputs;
  for (const Run run : runs_of(in)) {
    auto [output, log_sums, seed, offset, longest_q, longest_k] = at::_efficient_attention_forward(
        run.of(in.q), run.of(in.k), run.of(in.v), run.of(in.bias), in.query_offsets, in.key_offsets,
        p.queries->longest, p.keys->longest, p.dropout.rate, mask_type(p),
        /*compute_log_sumexp=*/true, p.scale, /*seqlen_k=*/{}, if_windowed(p, p.window));
    outputs.push_back(output);
    result.saved.insert(result.saved.end(), {log_sums, seed, offset});
  }
  result.output = packed_results(p, {{joined(outputs), p.queries}})[0].contiguous();
  return result;
}

}  // namespace

AttentionGradients flash_gradients(const AttentionProblem& p, const AttentionResult& result,
                                   const at::Tensor& d_output) {
  const auto [dq, dk, dv] = at::_flash_attention_backward(
      d_output, p.q, p.k, p.v, result.output, result.saved[0], p.queries->device_offsets,
      p.keys->device_offsets, p.queries->longest, p.keys->longest, p.dropout.rate, p.causal,
      result.saved[1], result.saved[2], p.scale, keys_before(p), keys_after(p));
  return {dq.contiguous(), dk.contiguous(), dv.contiguous()};
}

AttentionGradients efficient_gradients(const AttentionProblem& p, const AttentionResult& result,
                                       const at::Tensor& d_output) {
  if (needs_reference(p)) {
    AttentionGradients d{p.q.new_empty(p.q.sizes()), p.k.new_empty(p.k.sizes()),
                         p.v.new_empty(p.v.sizes())};
    reference::attention().backward(p, result, d_output, d);
    return d;
  }
  const EfficientInputs in = efficient_inputs(p, result.output, d_output);
  std::array<std::vector<at::Tensor>, 3> parts;
  auto saved = result.saved.begin();
  for (const Run run : runs_of(in)) {
    const auto [dq, dk, dv, d_bias] = at::_efficient_attention_backward(
        run.of(in.d_output), run.of(in.q), run.of(in.k), run.of(in.v), run.of(in.bias),
        run.of(in.output), in.query_offsets, in.key_offsets, p.queries->longest, p.keys->longest,
        saved[0], p.dropout.rate, saved[1], saved[2], mask_type(p), /*bias_requires_grad=*/false,
        p.scale, /*num_splits_key=*/std::nullopt, if_windowed(p, p.window));
    parts[0].push_back(dq);
    parts[1].push_back(dk);
    parts[2].push_back(dv);
    saved += 3;
  }
  const std::vector<at::Tensor> d = packed_results(
      p, {{joined(parts[0]), p.queries}, {joined(parts[1]), p.keys}, {joined(parts[2]), p.keys}});
  const auto by_group = [groups = p.k.size(1)](const at::Tensor& by_head) {
    return by_head.size(1) == groups ? by_head.contiguous()
                                     : by_head.unflatten(1, {groups, -1}).sum(2);
  };
  return {d[0].contiguous(), by_group(d[1]), by_group(d[2])};
}

AttentionOp flash_attention() { return {flash_forward, backward_into<flash_gradients>}; }

AttentionOp efficient_attention() {
  return {efficient_forward, backward_into<efficient_gradients>};
}

}  // namespace lockstep::gpu

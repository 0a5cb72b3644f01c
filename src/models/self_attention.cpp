#include "lockstep/models/self_attention.h"

#include <algorithm>

#include "stacked_linear.h"

namespace lockstep {
namespace {

std::vector<Linear> make_projections(Parameters& parameters, const Architecture& model,
                                     const AttentionSpec& spec) {
  std::vector<Linear> projections;
  projections.reserve(spec.qkv.size());
  for (const LinearSpec& linear : spec.qkv) projections.emplace_back(parameters, model, linear);
  StackedLinear(projections).place_together(parameters);
  return projections;
}

/// Appends the new rows to the cache and returns all of them.
at::Tensor extend(const KeyValueCache& cache, const at::Tensor& cached, const at::Tensor& rows) {
  if (cache.new_slots.defined())
    return cached.index_copy_(0, cache.new_slots, rows).index_select(0, cache.seen_slots);
  const std::int64_t length = cache.seen.longest;
  cached.narrow(0, length - rows.size(0), rows.size(0)).copy_(rows);
  return cached.narrow(0, 0, length);
}

/// The backward pass does not know the list's length, so an undefined tensor marks its start.
void keep_list(Pass& pass, const std::vector<at::Tensor>& tensors) {
  pass.keep({});
  for (const at::Tensor& tensor : tensors) pass.keep(tensor);
}

std::vector<at::Tensor> take_list(Pass& pass) {
  std::vector<at::Tensor> tensors;
  for (at::Tensor tensor = pass.take(); tensor.defined(); tensor = pass.take()) {
    tensors.push_back(tensor);
  }
  std::ranges::reverse(tensors);
  return tensors;
}

HeadNorm head_norm(const std::optional<Norm>& norm) {
  if (!norm) return {};
  return {norm->scale(), value_of(norm->bias())};
}

}  // namespace

SelfAttention::SelfAttention(Parameters& parameters, const Architecture& model,
                             const std::string& prefix, std::int64_t layer,
                             std::uint32_t dropout_site, bool outputs_only)
    : SelfAttention(parameters, model, default_attention_spec(model, prefix, layer), layer,
                    dropout_site, outputs_only) {}

SelfAttention::SelfAttention(Parameters& parameters, const Architecture& model,
                             const AttentionSpec& spec, std::int64_t layer,
                             std::uint32_t dropout_site, bool outputs_only)
    : projections_(make_projections(parameters, model, spec)),
      output_(parameters, model, spec.output),
      dropout_{dropout_site, spec.dropout},
      spec_(spec),
      layer_(layer),
      outputs_only_(outputs_only) {
  TORCH_CHECK(!outputs_only || projections_.size() > 1, "a fused projection computes every query");
  TORCH_CHECK(spec.causal || spec.window == 0, "a sliding window needs causal attention");
  TORCH_CHECK(spec.causal ? spec.reach == 0 : spec.soft_cap == 0,
              "a reach needs bidirectional attention, and a soft cap causal attention");
  TORCH_CHECK(!spec.interleaved_heads || (spec.rope_table && spec.heads == spec.key_heads),
              "interleaved heads need RoPE, and a key head for each query head");
  if (!spec.qk_norm) return;
  TORCH_CHECK(spec.rope_table, "QK-norm needs RoPE, as one kernel does both");
  query_norm_.emplace(parameters, spec.qk_norm->query);
  key_norm_.emplace(parameters, spec.qk_norm->key);
}

std::vector<StackedLinear> SelfAttention::stacks() const {
  const std::span all(projections_);
  if (!outputs_only_) return {StackedLinear(all)};
  return {StackedLinear(all.first(1)), StackedLinear(all.subspan(1))};
}

Qkv SelfAttention::split(const std::vector<at::Tensor>& projected) const {
  if (spec_.interleaved_heads) {
    const at::Tensor by_head = projected.front().unflatten(1, {-1, 3, spec_.head_size});
    return {by_head.select(2, 0), by_head.select(2, 1), by_head.select(2, 2)};
  }
  const at::Tensor first = projected.front().unflatten(1, {-1, spec_.head_size});
  const at::Tensor last = projected.back().unflatten(1, {-1, spec_.head_size});
  return {first.narrow(1, 0, spec_.heads), last.narrow(1, -2 * spec_.key_heads, spec_.key_heads),
          last.narrow(1, -spec_.key_heads, spec_.key_heads)};
}

QkvProblem SelfAttention::qkv_problem(const std::vector<at::Tensor>& projected,
                                      const Pass& pass) const {
  if (!spec_.rope_table) return {split(projected)};
  return {split(projected), pass.batch->angles_of(*spec_.rope_table), head_norm(query_norm_),
          head_norm(key_norm_), query_norm_ ? query_norm_->epsilon() : 0};
}

QkvSlots SelfAttention::claim_slots() const {
  QkvSlots slots;
  if (projections_.size() == 1) {
    // An interleaved bias has no three parts; `attention_backward` sums its gradient.
    const GradientSlot bias =
        claim_slot(spec_.interleaved_heads ? nullptr : projections_[0].bias());
    const std::int64_t queries = spec_.heads * spec_.head_size;
    const std::int64_t keys = spec_.key_heads * spec_.head_size;
    slots = {
        {bias.part(0, queries)}, {bias.part(queries, keys)}, {bias.part(queries + keys, keys)}};
  } else {
    slots = {{claim_slot(projections_[0].bias())},
             {claim_slot(projections_[1].bias())},
             {claim_slot(projections_[2].bias())}};
  }
  if (spec_.rope_table && query_norm_) {
    slots.q = {slots.q.bias, claim_slot(query_norm_->weight()), claim_slot(query_norm_->bias())};
    slots.k = {slots.k.bias, claim_slot(key_norm_->weight()), claim_slot(key_norm_->bias())};
  }
  return slots;
}

AttentionProblem SelfAttention::attention_problem(const Qkv& qkv, const Pass& pass) const {
  const Rows& queries = outputs_only_ ? pass.batch->outputs : pass.batch->rows;
  return {qkv.q,
          qkv.k,
          qkv.v,
          &queries.sequences,
          &pass.batch->rows.sequences,
          spec_.scale,
          spec_.causal,
          spec_.window,
          dropout_.mask(queries, pass),
          pass.fused_dropout_seed,
          spec_.reach,
          spec_.soft_cap};
}

at::Tensor SelfAttention::forward(const at::Tensor& x, Pass& pass) const {
  const at::Tensor all_rows = x.to(output_.dtype());
  std::vector<at::Tensor> projected;
  for (const StackedLinear& stack : stacks()) {
    const bool some_rows = outputs_only_ && projected.empty();
    const at::Tensor input =
        some_rows ? all_rows.index_select(0, pass.batch->output_index) : all_rows;
    pass.keep(stack.trained() ? input : at::Tensor());
    projected.push_back(stack.forward(input, pass));
  }
  const Qkv qkv = pass.ops->fused_in_use().qkv.forward(*pass.ops, qkv_problem(projected, pass));
  AttentionProblem attention = attention_problem(qkv, pass);
  if (const KeyValueCache* cache = pass.cache) {
    attention.keys = &cache->seen;
    attention.k = extend(*cache, cache->entries[layer_][0], attention.k);
    attention.v = extend(*cache, cache->entries[layer_][1], attention.v);
  }
  const AttentionResult result = pass.ops->attention.forward(attention);
  keep_list(pass, projected);
  keep_list(pass, {qkv.q, qkv.k, qkv.v});
  keep_list(pass, result.saved);
  pass.keep(result.output);
  return StackedLinear(output_).forward(result.output.flatten(1), pass);
}

at::Tensor SelfAttention::backward(const at::Tensor& dy, Pass& pass) const {
  claim_slot(output_bias()).write_row_sum(dy);
  return branch_backward(dy.to(output_.dtype()), pass, /*needs_input_gradient=*/true);
}

std::vector<at::Tensor> SelfAttention::attention_backward(const at::Tensor& dy, Pass& pass) const {
  const StackedLinear output(output_);
  const at::Tensor d_attended = output.input_gradient(dy, pass).unflatten(1, {-1, spec_.head_size});
  const AttentionResult result{pass.take(), take_list(pass)};
  output.weight_gradient(result.output.flatten(1), dy, pass);
  const std::vector<at::Tensor> qkv = take_list(pass);
  const std::vector<at::Tensor> projected = take_list(pass);

  std::vector<at::Tensor> d_projected;
  d_projected.reserve(projected.size());
  for (const at::Tensor& tensor : projected)
    d_projected.push_back(tensor.new_empty(tensor.sizes()));
  const Qkv places = split(d_projected);
  const AttentionProblem problem = attention_problem({qkv[0], qkv[1], qkv[2]}, pass);
  const FusedOps fused = pass.ops->fused_in_use();
  Qkv d = places;
  if (fused.attention_gradients != nullptr) {
    d = fused.attention_gradients(problem, result, d_attended);
  } else {
    pass.ops->attention.backward(problem, result, d_attended, places);
  }
  fused.qkv.backward(*pass.ops, qkv_problem(projected, pass), d, places, claim_slots());
  if (spec_.interleaved_heads) claim_slot(projections_[0].bias()).write_row_sum(d_projected[0]);
  return d_projected;
}

at::Tensor SelfAttention::branch_backward(const at::Tensor& dy, Pass& pass,
                                          bool needs_input_gradient) const {
  const std::vector<at::Tensor> d_projected = attention_backward(dy, pass);
  const std::vector<StackedLinear> all = stacks();
  const auto through = [&](const StackedLinear& stack, const at::Tensor& d) {
    at::Tensor dx = stack.input_gradient(d, pass, needs_input_gradient);
    stack.weight_gradient(pass.take(), d, pass);
    return dx;
  };
  at::Tensor dx = through(all.back(), d_projected.back());
  if (!outputs_only_) return dx;
  const at::Tensor d_queries = through(all.front(), d_projected.front());
  return needs_input_gradient ? dx.index_add_(0, pass.batch->output_index, d_queries) : dx;
}

}  // namespace lockstep

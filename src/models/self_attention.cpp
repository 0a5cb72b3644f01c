#include "lockstep/models/self_attention.h"

#include <algorithm>

namespace lockstep {
namespace {

std::vector<Linear> make_projections(Parameters& parameters, const Architecture& model,
                                     const std::string& prefix) {
  const std::vector<std::string>& names = model.names.qkv;
  std::vector<Linear> projections;
  projections.reserve(names.size());
  for (const std::string& name : names) {
    const std::int64_t heads = projections.empty() ? model.heads : model.key_heads;
    projections.emplace_back(parameters, model, prefix + name, model.hidden,
                             (names.size() == 1 ? 3 : 1) * heads * model.head_size,
                             LinearOptions{model.init_std, model.qkv_bias});
  }
  return projections;
}

/// Appends the new rows to the cache and returns all of them.
at::Tensor extend(const at::Tensor& cached, const at::Tensor& rows, std::int64_t length) {
  cached.narrow(0, length - rows.size(0), rows.size(0)).copy_(rows);
  return cached.narrow(0, 0, length);
}

/// Keeps a list whose length the backward pass does not know, behind an undefined tensor.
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

}  // namespace

SelfAttention::SelfAttention(Parameters& parameters, const Architecture& model,
                             const std::string& prefix, std::int64_t layer,
                             std::uint32_t dropout_site, bool outputs_only)
    : projections_(make_projections(parameters, model, prefix)),
      output_(parameters, model, prefix + model.names.attention_output,
              model.heads * model.head_size, model.hidden,
              {model.residual_init_std, model.attention_output_bias}),
      dropout_{dropout_site, model.dropout.attention},
      settings_(model.layers[layer]),
      layer_(layer),
      head_size_(model.head_size),
      causal_(model.decoder),
      rotary_(!model.rotary_frequencies.empty()),
      outputs_only_(outputs_only) {
  TORCH_CHECK(!(outputs_only && fused()), "a fused projection computes every query");
  if (model.names.query_norm.empty()) return;
  query_norm_.emplace(parameters, model, prefix + model.names.query_norm, head_size_);
  key_norm_.emplace(parameters, model, prefix + model.names.key_norm, head_size_);
}

at::Tensor SelfAttention::position(at::Tensor x, const std::optional<Norm>& norm,
                                   Pass& pass) const {
  if (norm) x = norm->forward(x.view({-1, head_size_}), pass).view_as(x);
  pass.ops->rotary(x.view({x.size(0), -1, head_size_}), pass.batch->angles, /*back=*/false);
  return x.to(output_.dtype());
}

at::Tensor SelfAttention::position_backward(const at::Tensor& dy, const std::optional<Norm>& norm,
                                            Pass& pass) const {
  pass.ops->rotary(dy.view({dy.size(0), -1, head_size_}), pass.batch->angles, /*back=*/true);
  return norm ? norm->backward(dy.view({-1, head_size_}), pass).view_as(dy) : dy;
}

AttentionGradients SelfAttention::split(const std::vector<at::Tensor>& projected) const {
  const auto part = [&](std::int64_t i) {
    const at::Tensor& source = projected[fused() ? 0 : i];
    return source.view({source.size(0), fused() ? 3 : 1, -1, head_size_})
        .select(1, fused() ? i : 0);
  };
  return {part(0), part(1), part(2)};
}

AttentionProblem SelfAttention::problem(const std::vector<at::Tensor>& projected,
                                        const Pass& pass) const {
  const Rows& queries = outputs_only_ ? pass.batch->outputs : pass.batch->rows;
  const auto [q, k, v] = split(projected);
  return {q,
          k,
          v,
          &queries.sequences,
          &pass.batch->rows.sequences,
          settings_.scale,
          causal_,
          settings_.window,
          dropout_.mask(queries, pass),
          pass.fused_dropout_seed};
}

at::Tensor SelfAttention::forward(const at::Tensor& x, Pass& pass) const {
  const at::Tensor input = x.to(output_.dtype());
  std::vector<at::Tensor> projected;
  for (const Linear& projection : projections_) {
    const bool some_rows = outputs_only_ && projected.empty();
    projected.push_back(projection.forward(
        some_rows ? input.index_select(0, pass.batch->output_index) : input, pass));
  }
  if (rotary_) {
    projected[0] = position(projected[0], query_norm_, pass);
    projected[1] = position(projected[1], key_norm_, pass);
  }
  AttentionProblem attention = problem(projected, pass);
  if (const KeyValueCache* cache = pass.cache) {
    attention.keys = &cache->seen;
    attention.k = extend(cache->entries[layer_][0], attention.k, cache->seen.longest);
    attention.v = extend(cache->entries[layer_][1], attention.v, cache->seen.longest);
  }
  const AttentionResult result = pass.ops->attention.forward(attention);
  keep_list(pass, projected);
  keep_list(pass, result.saved);
  pass.keep(result.output);
  return output_.forward(result.output.flatten(1), pass);
}

at::Tensor SelfAttention::backward(const at::Tensor& dy, Pass& pass) const {
  const at::Tensor d_attended = output_.backward(dy, pass);
  const AttentionResult result{pass.take(), take_list(pass)};
  const std::vector<at::Tensor> projected = take_list(pass);
  std::vector<at::Tensor> d_projected;
  d_projected.reserve(projected.size());
  for (const at::Tensor& tensor : projected)
    d_projected.push_back(tensor.new_empty(tensor.sizes()));
  pass.ops->attention.backward(problem(projected, pass), result, d_attended.view_as(result.output),
                               split(d_projected));
  if (rotary_) {
    d_projected[1] = position_backward(d_projected[1], key_norm_, pass);
    d_projected[0] = position_backward(d_projected[0], query_norm_, pass);
  }
  at::Tensor dx;
  for (std::size_t i = projections_.size(); i-- > 0;) {
    if (outputs_only_ && i == 0) {
      dx.index_add_(0, pass.batch->output_index, projections_[i].backward(d_projected[i], pass));
    } else {
      dx = projections_[i].backward(d_projected[i], pass, dx);
    }
  }
  return dx;
}

}  // namespace lockstep

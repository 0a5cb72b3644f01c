#include "lockstep/models/transformer.h"

#include <ATen/ops/repeat_interleave.h>
#include <ATen/ops/segment_reduce.h>
#include <ATen/record_function.h>

#include "token_rows.h"

namespace lockstep {
namespace {

Parameter& add_table(Parameters& parameters, const Architecture& model, const std::string& name,
                     std::int64_t rows, ParameterRole role = ParameterRole::kMatrix) {
  return parameters.add(model.names.prefix + name + ".weight", {rows, model.embedding_size}, role,
                        model.init_std);
}

Parameter& add_token_table(Parameters& parameters, const Architecture& model) {
  parameters.begin_group();
  Parameter& table = add_table(parameters, model, model.names.token_embedding, model.vocabulary,
                               ParameterRole::kVocabulary);
  if (model.lora) add_token_rows(parameters, table, model.lora->embedding_tokens);
  return table;
}

bool has_trained_rows(const Parameter& table) { return !table.frozen || table.token_rows; }

/// What has to be the same in all layers.
void check_layer(const Architecture& model, const LayerSpec& layer) {
  const LayerSpec first = model.layer_spec(0);
  TORCH_CHECK(layer.residual == first.residual, "a model cannot mix pre-norm and post-norm layers");
  // The KV cache and the choice of an attention kernel are per model.
  TORCH_CHECK(layer.attention.causal == first.attention.causal &&
                  layer.attention.soft_cap == first.attention.soft_cap &&
                  layer.attention.key_heads == model.key_heads &&
                  layer.attention.head_size == model.head_size,
              "layers cannot differ in causality, soft cap, key heads or head size");
}

at::Tensor sequence_means(const at::Tensor& x, const Sequences& sequences) {
  // Its checks of the offsets would wait for the device.
  return at::segment_reduce(x, "mean", {}, {}, sequences.device_offsets, 0, /*unsafe=*/true);
}

at::Tensor sequence_means_backward(const at::Tensor& d, const Sequences& sequences) {
  const at::Tensor lengths = sequences.device_offsets.diff();
  const std::optional<std::int64_t> rows = sequences.offsets.back();
  return d.to(at::kFloat)
      .div(lengths.unsqueeze(1))
      .index_select(0, at::repeat_interleave(lengths, rows));
}

void prefetch(const WeightGroup* group) {
  if (group != nullptr) group->store->prefetch(*group);
}

void finish_gradients(const WeightGroup& group, const Pass& pass) {
  group.store->finish_gradients(group, pass);
}

}  // namespace

Transformer::Transformer(Parameters& parameters, const Architecture& model)
    : tokens_(add_token_table(parameters, model), model.padding_token),
      embedding_dropout_{kEmbeddingSite, model.dropout.embedding},
      embedding_scale_(model.embedding_scale),
      averages_(model.head_kind() == HeadKind::kClassifier && model.pooling == Pooling::kMean) {
  const ModuleNames& names = model.names;
  if (!names.position_embedding.empty()) {
    positions_.emplace(add_table(parameters, model, names.position_embedding, model.positions),
                       model.positions_follow_padding ? model.padding_token : -1);
  }
  if (!names.type_embedding.empty()) {
    types_.emplace(add_table(parameters, model, names.type_embedding, model.token_types), -1);
  }
  if (!names.embedding_norm.empty()) {
    embedding_norm_.emplace(parameters, model, names.prefix + names.embedding_norm,
                            model.embedding_size);
  }
  if (!names.embedding_projection.empty()) {
    embedding_projection_.emplace(parameters, model, names.prefix + names.embedding_projection,
                                  model.embedding_size, model.hidden,
                                  LinearOptions{model.init_std});
  }
  for (std::int64_t layer = 0; layer < std::ssize(model.layers); ++layer) {
    check_layer(model, model.layer_spec(layer));
    blocks_.emplace_back(parameters, model, layer, model.computes_outputs_only(layer));
  }
  if (!names.final_norm.empty()) {
    parameters.begin_group();
    final_norm_.emplace(parameters, model, names.prefix + names.final_norm, model.hidden);
  }
}

const WeightGroup* Transformer::group_at(std::int64_t block) const {
  if (block < 0) return token_table().group.get();
  if (block < std::ssize(blocks_)) return &blocks_[block].weights();
  return final_norm_ ? final_norm_->weight()->group.get() : nullptr;
}

at::Tensor Transformer::forward(Pass& pass) const {
  const at::Tensor x = run(pass, at::kFloat);
  return averages_ ? sequence_means(x, pass.batch->rows.sequences) : x;
}

at::Tensor Transformer::forward_operand(Pass& pass) const {
  const at::ScalarType dtype = token_table().product_dtype;
  return averages_ ? forward(pass).to(dtype) : run(pass, dtype);
}

at::Tensor Transformer::run(Pass& pass, at::ScalarType dtype) const {
  token_table().group->store->begin_pass(pass);
  prefetch(group_at(0));
  Hidden x{embed(pass)};
  RECORD_USER_SCOPE("lockstep::blocks");
  for (std::int64_t i = 0; i < std::ssize(blocks_); ++i) {
    prefetch(group_at(i + 1));
    blocks_[i].forward_fused(x, pass);
  }
  if (!averages_)
    x = {select_outputs(x.residual, *pass.batch), select_outputs(x.pending, *pass.batch),
         x.dropout};
  if (!final_norm_) return x.combined(pass).to(dtype);
  const AcquiredWeights acquired(*final_norm_->weight()->group);
  const bool fp32 = dtype == at::kFloat;
  const ResidualNormResult result = final_norm_->add_and_normalize(x, pass, fp32);
  return fp32 ? result.y_fp32 : result.y;
}

void Transformer::backward(const at::Tensor& d_outputs, Pass& pass) const {
  const HiddenGradient d =
      blocks_backward(averages_ ? sequence_means_backward(d_outputs, pass.batch->rows.sequences)
                                : d_outputs.contiguous(),
                      pass);
  if (has_trained_rows(token_table())) embed_backward(d.combined(), pass);
  finish_gradients(*token_table().group, pass);
}

HiddenGradient Transformer::final_norm_backward(const at::Tensor& d_outputs, Pass& pass) const {
  if (!final_norm_) return blocks_.back().combined_backward(d_outputs.to(at::kFloat), pass);
  const AcquiredWeights acquired(*final_norm_->weight()->group);
  ResidualNormBackward incoming{.may_split = true};
  (d_outputs.scalar_type() == at::kFloat ? incoming.dy_fp32 : incoming.dy) = d_outputs;
  return {final_norm_->add_and_normalize_backward(incoming, blocks_.back().pending_branch(), pass)};
}

HiddenGradient Transformer::blocks_backward(const at::Tensor& d_outputs, Pass& pass) const {
  RECORD_USER_SCOPE("lockstep::blocks");
  const bool trains_embeddings = has_trained_rows(token_table());
  prefetch(&blocks_.back().weights());
  HiddenGradient d = final_norm_backward(d_outputs, pass);
  if (!blocks_.back().outputs_only()) d.stream = spread_outputs(d.stream, *pass.batch);
  for (std::int64_t i = std::ssize(blocks_) - 1; i >= 0; --i) {
    const Block::Input input{i > 0 ? blocks_[i - 1].pending_branch() : std::nullopt,
                             i > 0 || trains_embeddings};
    if (input.needs_gradient) prefetch(group_at(i - 1));
    d = blocks_[i].backward_fused(d, input, pass);
    finish_gradients(blocks_[i].weights(), pass);
  }
  return d;
}

at::Tensor Transformer::embed(Pass& pass) const {
  RECORD_USER_SCOPE("lockstep::embedding");
  const AcquiredWeights acquired(*token_table().group);
  const Batch& batch = *pass.batch;
  at::Tensor x = tokens_.forward(batch.tokens);
  if (embedding_scale_ != 1) x.mul_(embedding_scale_);
  if (types_) x.add_(types_->forward(batch.types));
  if (positions_) x.add_(positions_->forward(batch.positions));
  if (embedding_norm_) x = embedding_norm_->forward(x, pass);
  x = embedding_dropout_.apply(x, batch.rows, pass, at::kFloat);
  return embedding_projection_ ? embedding_projection_->forward(x, pass).to(at::kFloat) : x;
}

void Transformer::embed_backward(at::Tensor dy, Pass& pass) const {
  RECORD_USER_SCOPE("lockstep::embedding");
  const AcquiredWeights acquired(*token_table().group);
  const Batch& batch = *pass.batch;
  if (embedding_projection_) dy = embedding_projection_->backward(dy, pass);
  dy = embedding_dropout_.apply(dy, batch.rows, pass, at::kFloat);
  if (embedding_norm_) dy = embedding_norm_->backward(dy, pass);
  if (positions_) positions_->backward(batch.positions, dy);
  if (types_) types_->backward(batch.types, dy);
  tokens_.backward(batch.tokens, embedding_scale_ != 1 ? dy.mul(embedding_scale_) : dy);
}

}  // namespace lockstep

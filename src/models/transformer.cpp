#include "lockstep/models/transformer.h"

namespace lockstep {
namespace {

Parameter& add_table(Parameters& parameters, const Architecture& model, const std::string& name,
                     std::int64_t rows, ParameterRole role = ParameterRole::kMatrix) {
  return parameters.add(model.names.prefix + name + ".weight", {rows, model.embedding_size}, role,
                        model.init_std);
}

}  // namespace

Transformer::Transformer(Parameters& parameters, const Architecture& model)
    : tokens_(add_table(parameters, model, model.names.token_embedding, model.vocabulary,
                        ParameterRole::kVocabulary),
              model.padding_token),
      embedding_dropout_{kEmbeddingSite, model.dropout.embedding},
      last_block_selects_(!model.decoder) {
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
  const std::int64_t layers = std::ssize(model.layers);
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    blocks_.emplace_back(parameters, model, layer, last_block_selects_ && layer == layers - 1);
  }
  if (!names.final_norm.empty()) {
    final_norm_.emplace(parameters, model, names.prefix + names.final_norm, model.hidden);
  }
}

at::Tensor Transformer::forward(Pass& pass) const {
  at::Tensor x = embed(pass);
  for (const Block& block : blocks_) x = block.forward(x, pass);
  if (x.size(0) != pass.batch->output_index.size(0))
    x = x.index_select(0, pass.batch->output_index);
  return final_norm_ ? final_norm_->forward(x, pass) : x;
}

void Transformer::backward(const at::Tensor& d_outputs, Pass& pass) const {
  at::Tensor d = final_norm_ ? final_norm_->backward(d_outputs, pass) : d_outputs.to(at::kFloat);
  if (!last_block_selects_ && d.size(0) != pass.batch->tokens.size(0)) {
    d = d.new_zeros({pass.batch->tokens.size(0), d.size(1)})
            .index_copy_(0, pass.batch->output_index, d);
  }
  for (auto block = blocks_.rbegin(); block != blocks_.rend(); ++block) {
    d = block->backward(d, pass);
    if (pass.gradients_final_from) pass.gradients_final_from(block->offset());
  }
  if (!token_table().frozen) embed_backward(std::move(d), pass);
}

at::Tensor Transformer::embed(Pass& pass) const {
  const Batch& batch = *pass.batch;
  at::Tensor x = tokens_.forward(batch.tokens);
  if (types_) x.add_(types_->forward(batch.types));
  if (positions_) x.add_(positions_->forward(batch.positions));
  if (embedding_norm_) x = embedding_norm_->forward(x, pass);
  x = embedding_dropout_.apply(x, batch.rows, pass, at::kFloat);
  return embedding_projection_ ? embedding_projection_->forward(x, pass).to(at::kFloat) : x;
}

void Transformer::embed_backward(at::Tensor dy, Pass& pass) const {
  const Batch& batch = *pass.batch;
  if (embedding_projection_) dy = embedding_projection_->backward(dy, pass);
  dy = embedding_dropout_.apply(dy, batch.rows, pass, at::kFloat);
  if (embedding_norm_) dy = embedding_norm_->backward(dy, pass);
  if (positions_) positions_->backward(batch.positions, dy);
  if (types_) types_->backward(batch.types, dy);
  tokens_.backward(batch.tokens, dy);
}

}  // namespace lockstep

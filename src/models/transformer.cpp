#include "lockstep/models/transformer.h"

#include <ATen/record_function.h>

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
      embedding_dropout_{kEmbeddingSite, model.dropout.embedding} {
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
    blocks_.emplace_back(parameters, model, layer, !model.decoder && layer == layers - 1);
  }
  if (!names.final_norm.empty()) {
    final_norm_.emplace(parameters, model, names.prefix + names.final_norm, model.hidden);
  }
}

at::Tensor Transformer::forward(Pass& pass) const { return run(pass, at::kFloat); }

at::Tensor Transformer::forward_operand(Pass& pass) const {
  return run(pass, token_table().product_dtype);
}

at::Tensor Transformer::run(Pass& pass, at::ScalarType dtype) const {
  Hidden x{embed(pass)};
  RECORD_USER_SCOPE("lockstep::blocks");
  for (const Block& block : blocks_) block.advance(x, pass);
  x = {select_outputs(x.residual, *pass.batch), select_outputs(x.pending, *pass.batch), x.dropout};
  if (!final_norm_) return x.settled(pass).to(dtype);
  const bool wide = dtype == at::kFloat;
  const ResidualNormResult result = final_norm_->add_and_normalize(x, pass, wide);
  return wide ? result.wide_y : result.y;
}

void Transformer::backward(const at::Tensor& d_outputs, Pass& pass) const {
  const HiddenGradient d = blocks_backward(d_outputs.contiguous(), pass);
  if (!token_table().frozen) embed_backward(d.settled(), pass);
}

HiddenGradient Transformer::blocks_backward(const at::Tensor& d_outputs, Pass& pass) const {
  RECORD_USER_SCOPE("lockstep::blocks");
  const auto pending_before = [&](std::size_t block) {
    return block > 0 ? blocks_[block - 1].pending_branch() : std::nullopt;
  };
  HiddenGradient d;
  if (final_norm_) {
    ResidualNormBackward by_output{.may_split = true};
    (d_outputs.scalar_type() == at::kFloat ? by_output.wide_dy : by_output.dy) = d_outputs;
    d = {final_norm_->add_and_normalize_backward(by_output, pending_before(blocks_.size()), pass)};
  } else {
    d = blocks_.back().unsettle(d_outputs.to(at::kFloat), pass);
  }
  if (!blocks_.back().outputs_only()) d.stream = spread_outputs(d.stream, *pass.batch);
  for (std::size_t i = blocks_.size(); i-- > 0;) {
    d = blocks_[i].retreat(d, {pending_before(i), i > 0 || !token_table().frozen}, pass);
    if (pass.gradients_final_from) pass.gradients_final_from(blocks_[i].offset());
  }
  return d;
}

at::Tensor Transformer::embed(Pass& pass) const {
  RECORD_USER_SCOPE("lockstep::embedding");
  const Batch& batch = *pass.batch;
  at::Tensor x = tokens_.forward(batch.tokens);
  if (types_) x.add_(types_->forward(batch.types));
  if (positions_) x.add_(positions_->forward(batch.positions));
  if (embedding_norm_) x = embedding_norm_->forward(x, pass);
  x = embedding_dropout_.apply(x, batch.rows, pass, at::kFloat);
  return embedding_projection_ ? embedding_projection_->forward(x, pass).to(at::kFloat) : x;
}

void Transformer::embed_backward(at::Tensor dy, Pass& pass) const {
  RECORD_USER_SCOPE("lockstep::embedding");
  const Batch& batch = *pass.batch;
  if (embedding_projection_) dy = embedding_projection_->backward(dy, pass);
  dy = embedding_dropout_.apply(dy, batch.rows, pass, at::kFloat);
  if (embedding_norm_) dy = embedding_norm_->backward(dy, pass);
  if (positions_) positions_->backward(batch.positions, dy);
  if (types_) types_->backward(batch.types, dy);
  tokens_.backward(batch.tokens, dy);
}

}  // namespace lockstep

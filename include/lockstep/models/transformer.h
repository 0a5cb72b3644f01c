#pragma once

#include <optional>

#include "lockstep/models/block.h"

namespace lockstep {

/// The embeddings and the blocks: a model without its head.
class Transformer {
 public:
  Transformer(Parameters& parameters, const Architecture& model);

  [[nodiscard]] Parameter& token_table() const { return tokens_.table(); }
  /// fp32 [output rows, hidden]
  at::Tensor forward(Pass& pass) const;
  /// The same in the job's precision, which saves a cast before the token head.
  at::Tensor forward_operand(Pass& pass) const;
  void backward(const at::Tensor& d_outputs, Pass& pass) const;

 private:
  at::Tensor run(Pass& pass, at::ScalarType dtype) const;
  HiddenGradient blocks_backward(const at::Tensor& d_outputs, Pass& pass) const;
  /// The group at that place among the blocks: -1 is the embeddings, and past the last block comes
  /// the final norm, or null.
  [[nodiscard]] const WeightGroup* group_at(std::int64_t block) const;
  HiddenGradient final_norm_backward(const at::Tensor& d_outputs, Pass& pass) const;
  at::Tensor embed(Pass& pass) const;
  void embed_backward(at::Tensor dy, Pass& pass) const;

  Embedding tokens_;
  std::optional<Embedding> positions_, types_;
  std::optional<Norm> embedding_norm_;
  Dropout embedding_dropout_;
  std::optional<Linear> embedding_projection_;
  std::vector<Block> blocks_;
  std::optional<Norm> final_norm_;
  double embedding_scale_;
  /// Each sequence has one output row, and it is the mean of all its rows.
  bool averages_;
};

}  // namespace lockstep

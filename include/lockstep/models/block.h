#pragma once

#include "lockstep/models/feed_forward.h"
#include "lockstep/models/self_attention.h"

namespace lockstep {

/// The dropout sites outside the blocks, which number theirs from kFirstBlockSite.
enum DropoutSite : std::uint32_t {
  kEmbeddingSite,
  kHeadInputSite,
  kHeadOutputSite,
  kFirstBlockSite
};

/// One transformer layer: attention, then a perceptron, each around a residual.
class Block {
 public:
  /// With `outputs_only`, the result holds the batch's output rows alone.
  Block(Parameters& parameters, const Architecture& model, std::int64_t layer, bool outputs_only);

  /// Where its parameters start in the flat buffers.
  [[nodiscard]] std::int64_t offset() const { return offset_; }
  at::Tensor forward(const at::Tensor& x, Pass& pass) const;
  at::Tensor backward(const at::Tensor& dy, Pass& pass) const;

 private:
  Block(Parameters& parameters, const Architecture& model, std::int64_t layer, bool outputs_only,
        const std::string& prefix, std::uint32_t first_site);

  [[nodiscard]] const Rows& rows(const Pass& pass) const {
    return outputs_only_ ? pass.batch->outputs : pass.batch->rows;
  }
  at::Tensor attend(const at::Tensor& x, Pass& pass) const;
  at::Tensor attend_backward(const at::Tensor& dy, Pass& pass) const;
  at::Tensor transform(const at::Tensor& x, Pass& pass) const;
  at::Tensor transform_backward(const at::Tensor& dy, Pass& pass) const;

  std::int64_t offset_;
  SelfAttention attention_;
  Norm attention_norm_;
  FeedForward mlp_;
  Norm mlp_norm_;
  Dropout attention_dropout_, mlp_dropout_;
  bool norm_first_, outputs_only_;
};

}  // namespace lockstep

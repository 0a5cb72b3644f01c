#pragma once

#include <optional>

#include "lockstep/models/detail/hidden.h"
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

/// One transformer layer: attention, then an MLP, each with a residual connection. It holds its
/// weights only while a forward or backward call runs.
class Block {
 public:
  /// With `outputs_only`, the result holds the batch's output rows alone.
  Block(Parameters& parameters, const Architecture& model, std::int64_t layer, bool outputs_only);

  /// Where its parameters start in the flat buffers.
  [[nodiscard]] std::int64_t offset() const { return weights_->offset; }
  [[nodiscard]] const WeightGroup& weights() const { return *weights_; }
  [[nodiscard]] bool outputs_only() const { return outputs_only_; }

  at::Tensor forward(const at::Tensor& x, Pass& pass) const;
  at::Tensor backward(const at::Tensor& dy, Pass& pass) const;

  /// What the backward pass has to know about the block's input.
  struct Input {
    /// The previous block's `pending_branch`.
    std::optional<Branch> pending;
    /// False where everything before the block's first matmul is frozen.
    bool needs_gradient = true;
  };
  /// `forward` and `backward` for a chain of blocks, with the residual adds fused into the norms.
  void forward_fused(Hidden& x, Pass& pass) const;
  HiddenGradient backward_fused(const HiddenGradient& d, const Input& input, Pass& pass) const;
  /// The residual add that `forward_fused` leaves to the next norm.
  [[nodiscard]] std::optional<Branch> pending_branch() const;
  /// The backward pass of `Hidden::combined`, for this block's output.
  [[nodiscard]] HiddenGradient combined_backward(const at::Tensor& dy, const Pass& pass) const;

 private:
  Block(Parameters& parameters, const Architecture& model, const LayerSpec& spec,
        std::int64_t layer, bool outputs_only, std::uint32_t first_site);

  /// A norm on a branch's output computes the bias's gradient itself.
  [[nodiscard]] Branch attention_branch() const {
    return {attention_dropout_, attention_output_norm_ ? nullptr : attention_.output_bias()};
  }
  [[nodiscard]] Branch mlp_branch() const {
    return {mlp_dropout_, mlp_output_norm_ ? nullptr : mlp_.output_bias()};
  }
  [[nodiscard]] at::Tensor selected(const at::Tensor& x, const Pass& pass) const;
  /// These three return the combined input, which gradient checkpointing keeps. When `recomputing`,
  /// they compute only what the backward pass needs.
  at::Tensor run(Hidden& x, Pass& pass, bool recomputing) const;
  at::Tensor pre_norm(Hidden& x, Pass& pass, bool recomputing) const;
  at::Tensor post_norm(Hidden& x, Pass& pass) const;
  HiddenGradient pre_norm_backward(const HiddenGradient& d, const Input& input, Pass& pass) const;
  /// The gradients that reach the residual stream and attention's output through the MLP's norm.
  ResidualGradient middle_backward(const HiddenGradient& d, Pass& pass) const;
  HiddenGradient post_norm_backward(const HiddenGradient& d, const Input& input, Pass& pass) const;

  const WeightGroup* weights_;
  SelfAttention attention_;
  std::optional<Norm> attention_norm_;
  FeedForward mlp_;
  Norm mlp_norm_;
  std::optional<Norm> attention_output_norm_, mlp_output_norm_;
  Dropout attention_dropout_, mlp_dropout_;
  /// A parallel block is pre-norm too.
  bool pre_norm_, parallel_, outputs_only_;
};

}  // namespace lockstep

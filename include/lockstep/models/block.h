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

/// One transformer layer: attention, then an MLP, each around a residual.
class Block {
 public:
  /// With `outputs_only`, the result holds the batch's output rows alone.
  Block(Parameters& parameters, const Architecture& model, std::int64_t layer, bool outputs_only);

  /// Where its parameters start in the flat buffers.
  [[nodiscard]] std::int64_t offset() const { return offset_; }
  [[nodiscard]] bool outputs_only() const { return outputs_only_; }
  at::Tensor forward(const at::Tensor& x, Pass& pass) const;
  at::Tensor backward(const at::Tensor& dy, Pass& pass) const;

  /// How the block's input came about.
  struct Entry {
    std::optional<Branch> pending;
    /// False where all before the block's first product is frozen.
    bool needs_gradient = true;
  };
  /// `forward` and `backward` for a chain of blocks, which fuses their residual adds into the
  /// norms.
  void advance(Hidden& x, Pass& pass) const;
  HiddenGradient retreat(const HiddenGradient& d, const Entry& entry, Pass& pass) const;
  /// What `advance` leaves pending.
  [[nodiscard]] std::optional<Branch> pending_branch() const;
  /// The backward pass of `Hidden::settled`, for this block's output.
  [[nodiscard]] HiddenGradient unsettle(const at::Tensor& dy, const Pass& pass) const;

 private:
  Block(Parameters& parameters, const Architecture& model, std::int64_t layer, bool outputs_only,
        const std::string& prefix, std::uint32_t first_site);

  [[nodiscard]] Branch attention_branch() const {
    return {attention_dropout_, attention_.output_bias()};
  }
  [[nodiscard]] Branch mlp_branch() const { return {mlp_dropout_, mlp_.output_bias()}; }
  [[nodiscard]] at::Tensor selected(const at::Tensor& x, const Pass& pass) const;
  /// These three return the settled input, from which the block can run again. A `replay` computes
  /// only what the backward pass needs.
  at::Tensor run(Hidden& x, Pass& pass, bool replay) const;
  at::Tensor pre_norm(Hidden& x, Pass& pass, bool replay) const;
  at::Tensor post_norm(Hidden& x, Pass& pass) const;
  HiddenGradient pre_norm_backward(const HiddenGradient& d, const Entry& entry, Pass& pass) const;
  HiddenGradient post_norm_backward(const HiddenGradient& d, const Entry& entry, Pass& pass) const;

  std::int64_t offset_;
  SelfAttention attention_;
  Norm attention_norm_;
  FeedForward mlp_;
  Norm mlp_norm_;
  Dropout attention_dropout_, mlp_dropout_;
  bool norm_first_, outputs_only_;
};

}  // namespace lockstep

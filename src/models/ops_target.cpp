#include "lockstep/models/detail/ops_target.h"

namespace lockstep {

OpsTarget ops_target(const Architecture& model) {
  const LayerSpec first = model.layer_spec(0);
  OpsTarget target{.head_size = first.attention.head_size,
                   .causal = first.attention.causal,
                   .grouped_keys = first.attention.key_heads != first.attention.heads,
                   .rms_norm = first.mlp_norm.rms,
                   .hidden = model.hidden,
                   .intermediate = first.mlp.intermediate(),
                   .heads = first.attention.heads,
                   .key_heads = first.attention.key_heads,
                   .vocabulary = model.vocabulary,
                   .activation = first.mlp.activation,
                   .gated_mlp = first.mlp.gated()};
  target.nf4 = model.lora && model.lora->nf4;
  target.unbiased_norm = !first.mlp_norm.bias;
  target.interleaved_heads = first.attention.interleaved_heads;
  if (!model.rotary_frequencies.empty())
    target.unrotated = target.head_size - (2 * std::ssize(model.rotary_frequencies));
  target.capped_scores = first.attention.soft_cap > 0;
  target.capped_logits = model.logit_soft_cap > 0 && model.head_kind() == HeadKind::kToken;
  for (std::int64_t layer = 0; layer < std::ssize(model.layers); ++layer) {
    const AttentionSpec attention = model.layer_spec(layer).attention;
    target.windowed = target.windowed || attention.window > 0 || attention.reach > 0;
    target.attention_dropout = target.attention_dropout || attention.dropout > 0;
    target.rotary = target.rotary || attention.rope_table.has_value();
    target.qk_norm = target.qk_norm || attention.qk_norm.has_value();
  }
  return target;
}

}  // namespace lockstep

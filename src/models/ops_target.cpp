#include "lockstep/models/detail/ops_target.h"

namespace lockstep {

OpsTarget ops_target(const Architecture& model) {
  const LayerSpec first = model.layer_spec(0);
  OpsTarget target{.head_size = first.attention.head_size,
                   .causal = first.attention.causal,
                   .grouped_keys = first.attention.key_heads != first.attention.heads,
                   .rms_norm = first.attention_norm.rms,
                   .hidden = model.hidden,
                   .intermediate = first.mlp.up.out,
                   .heads = first.attention.heads,
                   .key_heads = first.attention.key_heads,
                   .vocabulary = model.vocabulary,
                   .activation = first.mlp.activation,
                   .gated_mlp = first.mlp.gate.has_value()};
  target.nf4 = model.lora && model.lora->nf4;
  for (std::int64_t layer = 0; layer < std::ssize(model.layers); ++layer) {
    const AttentionSpec attention = model.layer_spec(layer).attention;
    target.windowed = target.windowed || attention.window > 0;
    target.attention_dropout = target.attention_dropout || attention.dropout > 0;
    target.rotary = target.rotary || attention.rope_table.has_value();
    target.qk_norm = target.qk_norm || attention.qk_norm.has_value();
  }
  return target;
}

}  // namespace lockstep

#include "families.h"
#include "rope_config.h"

namespace lockstep::families {
namespace {

constexpr std::string_view kPhi3Defaults = R"({
  "vocab_size": 32064, "hidden_size": 3072, "intermediate_size": 8192, "num_key_value_heads": null,
  "hidden_act": "silu", "max_position_embeddings": 4096, "original_max_position_embeddings": 4096,
  "rms_norm_eps": 1e-5, "resid_pdrop": 0.0, "partial_rotary_factor": 1.0, "sliding_window": null,
  "pad_token_id": null
})";

Architecture describe_phi3(ModelConfig& config) {
  Architecture model = describe_llama_body(config);
  read_rope(model, config, {.share = "partial_rotary_factor", .old_longrope_names = true});
  model.activation = config.activation("hidden_act");
  model.dropout.attention_output = model.dropout.mlp_output = config.dropout_rate("resid_pdrop");
  if (config.has("sliding_window")) {
    for (LayerAttention& layer : model.layers) layer.window = config.integer("sliding_window");
  }
  model.names.qkv = {"self_attn.qkv_proj"};
  model.names.mlp_gate.clear();
  model.names.mlp_up = "mlp.gate_up_proj";
  model.fused_gate = true;
  return model;
}

}  // namespace

Family phi3() {
  return {"phi3",
          "Phi3ForCausalLM",
          extend_defaults(kLlamaDefaults, kPhi3Defaults),
          {"attention_dropout", "resid_pdrop"},
          describe_phi3};
}

}  // namespace lockstep::families

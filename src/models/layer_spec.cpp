#include "lockstep/models/detail/layer_spec.h"

#include "lockstep/models/architecture.h"

namespace lockstep {

std::vector<LinearSpec> LayerSpec::linear_layers() const {
  std::vector<LinearSpec> layers = attention.qkv;
  layers.push_back(attention.output);
  if (mlp.gate) layers.push_back(*mlp.gate);
  layers.insert(layers.end(), {mlp.up, mlp.down});
  return layers;
}

NormSpec default_norm_spec(const Architecture& model, const std::string& name, std::int64_t size) {
  return {
      name, size, model.rms_norm, model.norm_epsilon, model.norm_bias, model.zero_centred_norms};
}

AttentionSpec default_attention_spec(const Architecture& model, const std::string& prefix,
                                     std::int64_t layer) {
  const ModuleNames& names = model.names;
  AttentionSpec spec{.output = {prefix + names.attention_output, model.heads * model.head_size,
                                model.hidden, model.attention_output_bias, model.residual_init_std},
                     .heads = model.heads,
                     .key_heads = model.key_heads,
                     .head_size = model.head_size,
                     .scale = model.layers[layer].scale,
                     .causal = model.decoder,
                     .window = model.decoder ? model.layers[layer].window : 0,
                     .dropout = model.dropout.attention,
                     .output_dropout = model.dropout.attention_output};
  for (const std::string& name : names.qkv) {
    const std::int64_t own_heads = spec.qkv.empty() ? model.heads : model.key_heads;
    const std::int64_t heads =
        names.qkv.size() == 1 ? model.heads + (2 * model.key_heads) : own_heads;
    spec.qkv.push_back(
        {prefix + name, model.hidden, heads * model.head_size, model.qkv_bias, model.init_std});
  }
  if (!model.rotary_frequencies.empty()) spec.rope_table = 0;
  if (!names.query_norm.empty()) {
    spec.qk_norm = {default_norm_spec(model, prefix + names.query_norm, model.head_size),
                    default_norm_spec(model, prefix + names.key_norm, model.head_size)};
  }
  return spec;
}

MlpSpec default_mlp_spec(const Architecture& model, const std::string& prefix) {
  const ModuleNames& names = model.names;
  MlpSpec spec{.up = {prefix + names.mlp_up, model.hidden, model.intermediate, model.mlp_bias,
                      model.init_std},
               .down = {prefix + names.mlp_down, model.intermediate, model.hidden, model.mlp_bias,
                        model.residual_init_std},
               .activation = model.activation,
               .output_dropout = model.dropout.mlp_output};
  spec.fused_gate = model.fused_gate;
  if (model.fused_gate) spec.up.out *= 2;
  if (!names.mlp_gate.empty()) {
    spec.gate = spec.up;
    spec.gate->name = prefix + names.mlp_gate;
  }
  return spec;
}

LayerSpec default_layer_spec(const Architecture& model, std::int64_t layer) {
  const std::string prefix = model.layer_prefix(layer);
  return {model.decoder ? ResidualForm::kPreNorm : ResidualForm::kPostNorm,
          default_attention_spec(model, prefix, layer),
          default_norm_spec(model, prefix + model.names.attention_norm, model.hidden),
          default_mlp_spec(model, prefix),
          default_norm_spec(model, prefix + model.names.mlp_norm, model.hidden)};
}

std::vector<LayerSpec> default_layer_specs(const Architecture& model) {
  std::vector<LayerSpec> specs(model.layers.size());
  for (std::int64_t i = 0; i < std::ssize(specs); ++i) specs[i] = default_layer_spec(model, i);
  return specs;
}

LayerSpec Architecture::layer_spec(std::int64_t layer) const {
  return layer_specs.empty() ? default_layer_spec(*this, layer) : layer_specs.at(layer);
}

void Architecture::turn_off_dropout() {
  dropout = {};
  for (LayerSpec& layer : layer_specs) {
    layer.attention.dropout = layer.attention.output_dropout = 0;
    layer.mlp.activation_dropout = layer.mlp.output_dropout = 0;
  }
}

bool Architecture::computes_outputs_only(std::int64_t layer) const {
  if (head_kind() != HeadKind::kClassifier || layer + 1 != std::ssize(layers)) return false;
  // A mask and RoPE need a query at every position, and a fused projection computes them.
  const AttentionSpec attention = layer_spec(layer).attention;
  return pooling != Pooling::kMean && !attention.causal && attention.reach == 0 &&
         !attention.rope_table && attention.qkv.size() > 1;
}

}  // namespace lockstep

#pragma once

#include <lockstep/models/family.h>
#include <lockstep/models/model.h>

#include <array>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tensors.h"

namespace compat {

inline constexpr const char* kTinyLlama = R"({"model_type": "llama", "vocab_size": 11,
  "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 4,
  "num_key_value_heads": 2, "max_position_embeddings": 32})";
inline constexpr const char* kTinyGpt2 = R"({"model_type": "gpt2", "vocab_size": 11, "n_embd": 16,
  "n_layer": 2, "n_head": 2, "n_positions": 32, "embd_pdrop": 0, "attn_pdrop": 0, "resid_pdrop": 0})";
inline constexpr const char* kTinyBert = R"({"model_type": "bert", "vocab_size": 11,
  "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2,
  "max_position_embeddings": 32, "hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0})";

inline Architecture described(const char* json) {
  ModelConfig config(nlohmann::json::parse(json), "a test");
  const Family family = find_family(config);
  config.fill_defaults(family.defaults);
  return family.describe(config);
}

/// Like no family: its heads are wider than the stream, and its embeddings narrower.
inline Architecture hand_built(bool decoder) {
  Architecture model;
  model.decoder = decoder;
  model.vocabulary = 11;
  model.positions = 32;
  model.token_types = 2;
  model.embedding_size = 6;
  model.hidden = 12;
  model.intermediate = 20;
  model.heads = 4;
  model.key_heads = 2;
  model.head_size = 4;
  model.layers = {{0.4, decoder ? 3 : 0}, {0.7, 0}};
  model.activation = Activation::kGeluTanh;
  model.norm_epsilon = 1e-2;
  model.attention_output_bias = false;
  model.labels = 3;
  model.head_activation = Activation::kSilu;
  model.names = {"own.",          "tokens", "places", "types",    "first",  "widen", "at.",
                 {"q", "k", "v"}, "q_fit",  "k_fit",  "o",        "n1",     "gate",  "up",
                 "down",          "n2",     "last",   "own.pool", "own.out"};
  // Only a decoder can have rotary positions, and the norms that come with them.
  if (decoder) {
    model.rotary_frequencies = {1.0F, 0.1F};
  } else {
    model.names.query_norm = model.names.key_norm = "";
  }
  return model;
}

struct NamedArchitecture {
  const char* name;
  Architecture model;
};

inline std::vector<NamedArchitecture> architectures() {
  Architecture bert = described(kTinyBert);
  bert.labels = 2;

  // The fields decide, not the family that first filled them in.
  Architecture plain_llama = described(kTinyLlama);
  plain_llama.rms_norm = false;
  plain_llama.qkv_bias = plain_llama.mlp_bias = plain_llama.tied_head = true;
  plain_llama.activation = Activation::kTanh;
  plain_llama.names.mlp_gate = plain_llama.names.final_norm = "";
  plain_llama.rotary_frequencies.clear();
  plain_llama.layers.push_back({0.3, 2});

  Architecture gated_gpt2 = described(kTinyGpt2);
  gated_gpt2.names.qkv = {"q", "k", "v"};
  gated_gpt2.names.mlp_gate = "gate";
  gated_gpt2.names.position_embedding = "";
  gated_gpt2.rotary_frequencies = {1.0F, 0.5F, 0.2F, 0.1F};
  gated_gpt2.rms_norm = true;
  gated_gpt2.tied_head = false;

  Architecture causal_bert = described(kTinyBert);
  causal_bert.decoder = true;

  Architecture llama_encoder = described(kTinyLlama);
  llama_encoder.decoder = false;
  llama_encoder.labels = 1;
  llama_encoder.rotary_frequencies.clear();
  llama_encoder.names.head_dense = "pool";

  Architecture adapted = hand_built(true);
  adapted.lora = {2, 3, 0, {"own.at.0.q", "own.at.0.v", "own.at.0.gate", "own.at.1.down"}};
  Architecture adapted_gpt2 = described(kTinyGpt2);
  adapted_gpt2.lora = {2, 8, 0, {"transformer.h.0.attn.c_attn", "transformer.h.1.attn.c_proj"}};
  Architecture adapted_encoder = hand_built(false);
  adapted_encoder.lora = {1, 2, 0, {"own.at.0.up", "own.at.1.q", "own.at.1.k"}};

  return {{"hand-built decoder", hand_built(true)},
          {"hand-built encoder", hand_built(false)},
          {"llama", described(kTinyLlama)},
          {"gpt2", described(kTinyGpt2)},
          {"bert", bert},
          {"plain llama", plain_llama},
          {"gated gpt2", gated_gpt2},
          {"causal bert", causal_bert},
          {"llama encoder", llama_encoder},
          {"decoder with LoRA", adapted},
          {"gpt2 with LoRA", adapted_gpt2},
          {"encoder with LoRA", adapted_encoder}};
}

/// Two sequences, of five and three tokens. A decoder's outputs leave some rows out.
inline std::vector<SequenceInput> two_sequences(const Architecture& model) {
  static constexpr std::array<std::int32_t, 5> kLong = {3, 7, 1, 7, 10};
  static constexpr std::array<std::int32_t, 3> kShort = {9, 2, 4};
  if (model.decoder) return {{kLong, 2, 3, 3, 11}, {kShort, 0, 2, 1, 12}};
  return {{kLong, 0, 1, 3, 11}, {kShort, 0, 1, 1, 12}};
}

/// Weights large enough for every term to matter, and gradients left over from an earlier step.
inline void randomize(Parameters& parameters, at::ScalarType dtype = at::kFloat) {
  parameters.allocate(at::kCPU, dtype, 1);
  parameters.allocate_gradients();
  std::uint64_t seed = 100;
  const auto fill = [&](const Parameter& parameter) {
    const double mean = parameter.role == ParameterRole::kNormScale ? 1 : 0;
    parameter.value.copy_(noise(parameter.shape, ++seed).mul(0.3).add(mean));
    if (!parameter.frozen) parameter.gradient.fill_(7);
  };
  for (const Parameter& parameter : parameters) fill(parameter);
  for (const Parameter& parameter : parameters.frozen()) fill(parameter);
  parameters.refresh_operands();
}

}  // namespace compat

// Whole models.

#include <lockstep/base/error.h>

#include <functional>

#include "support/architectures.h"
#include "support/twin.h"

namespace compat {
namespace {

Batch batch_for(const Architecture& model) {
  Batch batch = pack(two_sequences(model), model, at::kCPU);
  batch.targets = at::arange(batch.output_index.size(0)).mul(2);
  return batch;
}

/// Half of a decoder's cross-entropy, or of an encoder's squared logits, forward and backward.
at::Tensor run_both_ways(const Model& model, Pass& pass) {
  const at::Tensor hidden = model.body.forward(pass);
  EXPECT_EQ(hidden.scalar_type(), at::kFloat);
  if (model.token_head) {
    const TokenHead::Loss loss = model.token_head->loss(hidden, pass, scalar(0.5));
    model.body.backward(loss.d_hidden, pass);
    return loss.sum.div(2);
  }
  const at::Tensor logits = model.classifier->forward(hidden, pass);
  model.body.backward(model.classifier->backward(logits.clone(), pass), pass);
  return logits.square().sum().div(2);
}

void expect_as_its_twin(const Model& model, Pass& pass, int passes, double tolerance = 2e-4) {
  Twin twin(model.architecture, model.parameters);
  twin.read(two_sequences(model.architecture));
  const at::Tensor logits = twin.head(twin.body());
  const at::Tensor loss =
      (model.token_head ? row_losses(logits, pass.batch->targets) : logits.square()).sum().div(2);
  loss.mul(passes).backward();
  for (int i = 0; i < passes; ++i) EXPECT_TRUE(near(run_both_ways(model, pass), loss, tolerance));
  // Nothing goes back through frozen embeddings to take what they kept.
  EXPECT_TRUE(model.architecture.lora || pass.kept.empty());
  twin.expect_gradients(model.parameters, tolerance);
}

void on_every_model(const std::function<void(Model&, Pass&)>& test) {
  for (const NamedOps& ops : both_ops()) {
    SCOPED_TRACE(ops.name);
    for (const NamedArchitecture& architecture : architectures()) {
      SCOPED_TRACE(architecture.name);
      Model model(architecture.model);
      randomize(model.parameters);
      const Batch batch = batch_for(model.architecture);
      Pass pass{&ops.ops, &batch, true};
      test(model, pass);
    }
  }
}

TEST(Models, AFamilyReadsItsConfig) {
  const Architecture llama = described(kTinyLlama);
  EXPECT_TRUE(llama.decoder && llama.rms_norm && !llama.qkv_bias && !llama.tied_head);
  EXPECT_EQ(llama.activation, Activation::kSilu);
  EXPECT_EQ(llama.head_size, 4);
  EXPECT_EQ(llama.key_heads, 2);
  EXPECT_EQ(llama.layers.at(1).scale, 0.5);
  EXPECT_FLOAT_EQ(llama.rotary_frequencies.at(1), 0.01F);
  EXPECT_EQ(llama.layer_prefix(1) + llama.names.qkv.at(0), "model.layers.1.self_attn.q_proj");
  const Architecture gpt2 = described(kTinyGpt2);
  EXPECT_TRUE(gpt2.transposed_weights && gpt2.tied_head && gpt2.intermediate == 64);
  EXPECT_FALSE(described(kTinyBert).decoder);
  EXPECT_THROW(described(R"({"model_type": "unheard-of"})"), InputError);
}

TEST(Models, PackLaysSequencesEndToEnd) {
  using Floats = std::vector<float>;
  const Batch batch = batch_for(hand_built(true));
  EXPECT_EQ(batch.rows.sequences.offsets, (std::vector<std::int32_t>{0, 5, 8}));
  EXPECT_EQ(batch.outputs.sequences.offsets, (std::vector<std::int32_t>{0, 3, 5}));
  EXPECT_EQ(download_floats(batch.tokens), (Floats{3, 7, 1, 7, 10, 9, 2, 4}));
  EXPECT_EQ(download_floats(batch.positions), (Floats{0, 1, 2, 3, 4, 0, 1, 2}));
  EXPECT_EQ(download_floats(batch.types), (Floats{0, 0, 0, 1, 1, 0, 1, 1}));
  EXPECT_EQ(download_floats(batch.output_index), (Floats{2, 3, 4, 5, 6}));
  EXPECT_TRUE(near(batch.angles.sines.select(1, 0), batch.positions.sin()));
}

TEST(Models, GradientsMatchAutogradAndAddUpOverPasses) {
  on_every_model([](Model& model, Pass& pass) { expect_as_its_twin(model, pass, 2); });
}

TEST(Models, RecomputingChangesNothing) {
  on_every_model([](Model& model, Pass& pass) {
    pass.recompute = true;
    expect_as_its_twin(model, pass, 1);
  });
}

TEST(Models, HalfPrecisionKeepsFp32OutputsAndGradients) {
  for (const NamedOps& ops : both_ops()) {
    Model model(described(kTinyLlama));
    randomize(model.parameters, at::kHalf);
    const Batch batch = batch_for(model.architecture);
    Pass pass{&ops.ops, &batch, true};
    expect_as_its_twin(model, pass, 1, 0.03);
  }
}

TEST(Models, InferenceKeepsNothing) {
  on_every_model([](Model& model, Pass& pass) {
    pass.training = false;
    Twin twin(model.architecture, model.parameters);
    twin.read(two_sequences(model.architecture));
    const at::Tensor hidden = model.body.forward(pass);
    EXPECT_TRUE(near(hidden, twin.body()));
    EXPECT_TRUE(near(model.token_head ? model.token_head->logits(hidden, pass)
                                      : model.classifier->forward(hidden, pass),
                     twin.head(twin.body())));
    EXPECT_TRUE(pass.kept.empty());
  });
}

TEST(Models, EveryParameterLiesAtItsOwnOffset) {
  on_every_model([](Model& model, Pass& /*pass*/) {
    const Parameters& parameters = model.parameters;
    const at::Tensor owners = parameters.values().new_zeros(parameters.values().sizes());
    for (const Parameter& parameter : parameters) {
      SCOPED_TRACE(parameter.name);
      EXPECT_EQ(parameter.offset % kParameterAlignment, 0);
      EXPECT_TRUE(parameter.value.is_contiguous());
      EXPECT_EQ(parameter.value.data_ptr(), parameters.values()[parameter.offset].data_ptr());
      EXPECT_EQ(parameter.gradient.data_ptr(), parameters.gradients()[parameter.offset].data_ptr());
      owners.narrow(0, parameter.offset, parameter.gradient.numel()).add_(1);
    }
    EXPECT_EQ(owners.max().item<float>(), 1);
  });
}

TEST(Models, APassTellsWhenItTurnsAndWhichGradientsAreFinal) {
  on_every_model([](Model& model, Pass& pass) {
    const at::Tensor& gradients = model.parameters.gradients();
    std::vector<std::pair<std::int64_t, at::Tensor>> promised;
    bool going_back = false;
    pass.turned = [&](bool backward) { going_back = backward; };
    pass.gradients_final_from = [&](std::int64_t offset) {
      EXPECT_TRUE(going_back);
      promised.emplace_back(offset, gradients.slice(0, offset).clone());
    };
    run_both_ways(model, pass);
    EXPECT_FALSE(promised.empty());
    for (const auto& [offset, seen] : promised) EXPECT_TRUE(gradients.slice(0, offset).equal(seen));
  });
}

TEST(Models, ACacheGivesTheLogitsOfTheWholeSequence) {
  on_every_model([](Model& model, Pass& pass) {
    const Architecture& shape = model.architecture;
    if (!shape.decoder) return;
    const auto tokens = two_sequences(shape)[0].tokens;
    Twin twin(shape, model.parameters);
    KeyValueCache cache{
        at::empty({std::ssize(shape.layers), 2, 5, shape.key_heads, shape.head_size})};
    for (const auto& [cached, length] : {std::pair(0, 4), std::pair(4, 5)}) {
      const SequenceInput input{.tokens = tokens.subspan(cached, length - cached),
                                .first_output = length - cached - 1,
                                .cached = cached};
      const Batch batch = pack({&input, 1}, shape, at::kCPU);
      cache.seen = Sequences({0, length}, at::kCPU);
      Pass step{.ops = pass.ops, .batch = &batch, .cache = &cache};
      twin.read({{tokens, length - 1}});
      EXPECT_TRUE(near(model.body.forward(step), twin.body()));
    }
  });
}

TEST(Models, TheProgramsOwnOpsReplaceTheBuiltInOnes) {
  for (NamedOps named : both_ops()) {
    SCOPED_TRACE(named.name);
    // Each differs from the op that it replaces in a way that an Architecture can say too.
    Ops& ops = named.ops;
    ops.activation.gated_forward = [](Activation, const at::Tensor& x, const at::Tensor& factor) {
      return x.tanh().mul(factor);
    };
    ops.activation.gated_backward = [](Activation, const at::Tensor& x, const at::Tensor& factor,
                                       const at::Tensor& dy) {
      return GatedGradients{dy.mul(factor).div(x.cosh().square()), dy.mul(x.tanh())};
    };
    ops.rotary = [](const at::Tensor& x, const RotaryAngles& angles, bool back) {
      reference::rotary(x, angles, !back);
    };
    ops.dropout = [](const at::Tensor& x, const DropoutMask&, const at::Tensor& residual,
                     at::ScalarType dtype) {
      return (residual.defined() ? x.add(residual) : x.clone()).to(dtype);
    };
    ops.norm = {[](const NormProblem& p) {
                  return reference::norm().forward({p.x, p.weight, p.bias, 0.5});
                },
                [](const NormProblem& p, const NormStatistics& statistics, const at::Tensor& dy,
                   const at::Tensor& addend) {
                  return reference::norm().backward({p.x, p.weight, p.bias, 0.5}, statistics, dy,
                                                    addend);
                }};
    static constexpr auto kRescaled = [](AttentionProblem problem) {
      problem.scale = 0.1;
      return problem;
    };
    ops.attention = {
        [](const AttentionProblem& p) { return reference::attention().forward(kRescaled(p)); },
        [](const AttentionProblem& p, const AttentionResult& result, const at::Tensor& dy,
           const AttentionGradients& d) {
          reference::attention().backward(kRescaled(p), result, dy, d);
        }};

    Architecture built = hand_built(true);
    built.dropout = {.embedding = 0.5, .attention_output = 0.5, .mlp_output = 0.5};
    Model model(built);
    randomize(model.parameters);
    const Batch batch = batch_for(built);
    Pass pass{&ops, &batch, true};
    Architecture meant = hand_built(true);
    meant.activation = Activation::kTanh;
    meant.norm_epsilon = 0.5;
    for (float& frequency : meant.rotary_frequencies) frequency = -frequency;
    for (LayerAttention& layer : meant.layers) layer.scale = 0.1;
    Twin twin(meant, model.parameters);
    twin.read(two_sequences(meant));
    const at::Tensor loss = row_losses(twin.head(twin.body()), batch.targets).sum().div(2);
    loss.backward();
    EXPECT_TRUE(near(run_both_ways(model, pass), loss));
    twin.expect_gradients(model.parameters);
  }
}

TEST(Models, OneReplacedOpIsCalledAmongTheFastOnes) {
  static int calls = 0;
  const std::vector<void (*)(Ops&)> replacements = {
      [](Ops& ops) {
        ops.matmul = [](const auto&... a) {
          ++calls;
          reference::matmul(a...);
        };
      },
      [](Ops& ops) {
        ops.rotary = [](const at::Tensor& x, const RotaryAngles& angles, bool back) {
          ++calls;
          reference::rotary(x, angles, back);
        };
      },
      [](Ops& ops) {
        ops.norm.backward = [](const auto&... a) {
          ++calls;
          return cpu::norm().backward(a...);
        };
      },
      [](Ops& ops) {
        ops.activation.forward = [](Activation kind, const at::Tensor& x) {
          ++calls;
          return activated(kind, x);
        };
      },
      [](Ops& ops) {
        ops.cross_entropy = [](const at::Tensor& logits, const at::Tensor& targets,
                               std::int64_t classes, const at::Tensor& scale) {
          ++calls;
          return reference::cross_entropy(logits, targets, classes, scale);
        };
      }};
  for (std::size_t i = 0; i < replacements.size(); ++i) {
    SCOPED_TRACE(i);
    Ops ops = fast_ops({});
    replacements[i](ops);
    Architecture ungated = hand_built(true);
    ungated.names.mlp_gate = "";
    Model model(ungated);
    randomize(model.parameters);
    const Batch batch = batch_for(ungated);
    Pass pass{&ops, &batch, true};
    calls = 0;
    expect_as_its_twin(model, pass, 1);
    EXPECT_GT(calls, 0);
  }
}

}  // namespace
}  // namespace compat

// The layers, one by one.

#include <functional>

#include "support/architectures.h"
#include "support/twin.h"

namespace compat {
namespace {

using Formula = std::function<at::Tensor(const Twin&, const at::Tensor&)>;

/// One layer's parameters, and what it needs to run.
struct Bench {
  Bench(Architecture architecture, const Ops& ops)
      : model(std::move(architecture)),
        parameters(model.lora ? std::optional(at::kFloat) : std::nullopt),
        batch(pack(two_sequences(model), model, at::kCPU)),
        pass{&ops, &batch, true} {}

  template <class Layer>
  void expect(const Layer& layer, const Formula& formula, std::int64_t rows = 8) {
    randomize(parameters);
    Twin twin(model, parameters);
    twin.read(two_sequences(model));
    const at::Tensor x = noise({rows, model.hidden}, 1);
    const at::Tensor tracked = leaf(x);
    const at::Tensor y = formula(twin, tracked);
    const at::Tensor dy = noise(y.sizes(), 2);
    y.backward(dy);
    EXPECT_TRUE(near(layer.forward(x, pass), y));
    EXPECT_TRUE(near(layer.backward(dy.clone(), pass), tracked.grad()));
    EXPECT_TRUE(near(x, tracked, 0)) << "the input was overwritten";
    EXPECT_TRUE(pass.kept.empty());
    twin.expect_gradients(parameters);
  }

  Architecture model;
  Parameters parameters;
  Batch batch;
  Pass pass;
};

/// Leaves out LoRA, whose targets name the layers of a whole model.
void on_every_bench(const std::function<void(Bench&)>& test) {
  for (const NamedOps& ops : both_ops()) {
    SCOPED_TRACE(ops.name);
    for (const NamedArchitecture& architecture : architectures()) {
      SCOPED_TRACE(architecture.name);
      if (architecture.model.lora) continue;
      Bench bench(architecture.model, ops.ops);
      test(bench);
    }
  }
}

TEST(Layers, Linear) {
  on_every_bench([](Bench& b) {
    b.expect(Linear(b.parameters, b.model, "l", b.model.hidden, 5, {}),
             [](const Twin& twin, const at::Tensor& x) { return twin.linear("l", x); });
  });
}

TEST(Layers, LinearWithAnAdapter) {
  for (const NamedOps& ops : both_ops()) {
    Architecture model = hand_built(true);
    model.lora = {2, 5, 0, {"l"}};
    Bench b(model, ops.ops);
    b.expect(Linear(b.parameters, b.model, "l", 12, 5, {0.02, false}),
             [](const Twin& twin, const at::Tensor& x) { return twin.linear("l", x, false); });
    const Parameter& frozen = b.parameters.frozen().front();
    const at::Tensor change = frozen.adaptation->up->value.mm(frozen.adaptation->down->value);
    EXPECT_TRUE(near(frozen.merged_rows(0, 5), frozen.value.add(change, 2.5)));
  }
}

TEST(Layers, Norm) {
  on_every_bench([](Bench& b) {
    b.expect(Norm(b.parameters, b.model, "n", b.model.hidden),
             [](const Twin& twin, const at::Tensor& x) { return twin.norm("n", x); });
  });
}

TEST(Layers, LinearAndNormAddToAGivenGradient) {
  for (const NamedOps& ops : both_ops()) {
    Bench b(hand_built(true), ops.ops);
    const Linear linear(b.parameters, b.model, "l", 12, 12, {});
    const Norm norm(b.parameters, b.model, "n", 12);
    randomize(b.parameters);
    const Twin twin(b.model, b.parameters);
    const at::Tensor x = noise({8, 12}, 1);
    const at::Tensor dy = noise({8, 12}, 2);
    const at::Tensor tracked = leaf(x);
    twin.linear("l", tracked).add(twin.norm("n", tracked)).add(tracked).backward(dy);
    linear.forward(x, b.pass);
    norm.forward(x, b.pass);
    const at::Tensor sum = norm.backward(dy, b.pass, dy.clone());
    linear.backward(dy, b.pass, sum);
    EXPECT_TRUE(near(sum, tracked.grad()));
  }
}

TEST(Layers, Nonlinearity) {
  for (const NamedOps& ops : both_ops()) {
    Bench b(hand_built(true), ops.ops);
    const Nonlinearity tanh{Activation::kTanh};
    const at::Tensor x = noise({8, 12});
    EXPECT_TRUE(near(tanh.forward(x, b.pass), x.tanh()));
    EXPECT_TRUE(near(tanh.backward(x.clone(), b.pass), x.div(x.cosh().square())));
  }
}

TEST(Layers, SelfAttention) {
  on_every_bench([](Bench& b) {
    b.expect(SelfAttention(b.parameters, b.model, "a.", 0, kFirstBlockSite, false),
             [](const Twin& twin, const at::Tensor& x) { return twin.attention("a.", 0, x); });
  });
}

TEST(Layers, AttentionAndBlockForTheOutputRowsAlone) {
  for (const NamedOps& ops : both_ops()) {
    Bench a(described(kTinyBert), ops.ops);
    a.expect(SelfAttention(a.parameters, a.model, "a.", 0, kFirstBlockSite, true),
             [](const Twin& twin, const at::Tensor& x) {
               return twin.output_rows(twin.attention("a.", 0, x));
             });
    Bench b(described(kTinyBert), ops.ops);
    b.expect(Block(b.parameters, b.model, 1, true), [](const Twin& twin, const at::Tensor& x) {
      return twin.output_rows(twin.block(1, x));
    });
  }
}

TEST(Layers, FeedForward) {
  on_every_bench([](Bench& b) {
    b.expect(FeedForward(b.parameters, b.model, "f."),
             [](const Twin& twin, const at::Tensor& x) { return twin.mlp("f.", x); });
  });
}

TEST(Layers, Block) {
  for (const bool recompute : {false, true}) {
    on_every_bench([&](Bench& b) {
      b.pass.recompute = recompute;
      b.expect(Block(b.parameters, b.model, 1, false),
               [](const Twin& twin, const at::Tensor& x) { return twin.block(1, x); });
    });
  }
}

TEST(Layers, ClassifierHead) {
  on_every_bench([](Bench& b) {
    if (b.model.decoder) return;
    b.expect(
        ClassifierHead(b.parameters, b.model),
        [](const Twin& twin, const at::Tensor& x) { return twin.head(x); }, 2);
  });
}

TEST(Layers, EmbeddingLearnsNothingFromPadding) {
  Parameters parameters;
  const Embedding embedding(parameters.add("t", {3, 2}, ParameterRole::kMatrix), 1);
  randomize(parameters);
  const at::Tensor ids = upload(std::vector<std::int64_t>{2, 1, 2}, at::kCPU);
  EXPECT_TRUE(near(embedding.forward(ids), embedding.table().value.index_select(0, ids)));
  embedding.backward(ids, at::arange(6, at::kFloat).view({3, 2}));
  EXPECT_EQ(download_floats(embedding.table().gradient), (std::vector<float>{0, 0, 0, 0, 4, 6}));
}

TEST(Layers, DropoutActsInTrainingOnly) {
  const Ops ops = fast_ops({});
  Bench b(hand_built(true), ops);
  const Dropout dropout{5, 0.5};
  const at::Tensor x = noise({8, 12});
  const at::Tensor dropped = reference::dropout(x, {b.batch.rows.keys, 5, 0.5}, {}, at::kFloat);
  EXPECT_TRUE(near(dropout.apply(x, b.batch.rows, b.pass, at::kFloat), dropped));
  EXPECT_TRUE(near(dropout.add_to(x, x, b.batch.rows, b.pass), x.add(dropped)));
  b.pass.training = false;
  EXPECT_TRUE(near(dropout.apply(x, b.batch.rows, b.pass, at::kFloat), x));
}

TEST(Parameters, AreViewsOfTheFlatBuffers) {
  Parameters parameters;
  Parameter& table = parameters.add("table", {5, 3}, ParameterRole::kVocabulary);
  Parameter& bias = parameters.add("bias", {3}, ParameterRole::kBias);
  parameters.allocate(at::kCPU, at::kBFloat16, 3);
  parameters.allocate_gradients();
  EXPECT_EQ(parameters.elements(), 18);
  EXPECT_EQ(bias.offset, kParameterAlignment);
  EXPECT_EQ(parameters.values().numel(), 3 * kParameterAlignment);
  EXPECT_EQ(table.operand.sizes().vec(), table.padded_shape());
  EXPECT_EQ(table.gradient.sizes().vec(), table.padded_shape());

  bias.value.fill_(1.001);
  parameters.refresh_operands();
  EXPECT_EQ(parameters.values()[bias.offset].item<float>(), 1.001F);
  EXPECT_EQ(bias.operand.scalar_type(), at::kBFloat16);
  EXPECT_EQ(bias.operand[0].item<float>(), 1);

  const at::Tensor part = noise({3});
  bias.add_gradient(part);
  bias.add_gradient(part);
  EXPECT_TRUE(near(parameters.gradients().narrow(0, bias.offset, 3), part.mul(2)));
  parameters.forget_gradients();
  bias.add_gradient(part);
  EXPECT_TRUE(near(bias.gradient, part));
}

}  // namespace
}  // namespace compat

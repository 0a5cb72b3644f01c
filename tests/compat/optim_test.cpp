#include <lockstep/optim/clipping.h>
#include <lockstep/optim/loss_scaler.h>
#include <lockstep/optim/optimizer.h>
#include <lockstep/optim/schedule.h>

#include "support/architectures.h"

namespace compat {
namespace {

/// A matrix and a bias, with the gradients of one step.
struct TwoTensors {
  TwoTensors(OptimizerKind kind, const Ops& ops) {
    randomize(parameters);
    optimizer = make_optimizer({kind, 0.5}, parameters,
                               Sharding(parameters.values().numel(), 256, 1, 0, false), ops);
  }

  /// With a learning rate of 0.1, so the matrix decays by 0.95.
  void step(double skip) {
    matrix.gradient.copy_(matrix_gradient.mul(4));
    bias.gradient.copy_(bias_gradient.mul(4));
    optimizer->step({0, 0.1, scalar(4), scalar(skip)});
  }

  Parameters parameters;
  Parameter& matrix = parameters.add("m", {3, 4}, ParameterRole::kMatrix);
  Parameter& bias = parameters.add("b", {4}, ParameterRole::kBias);
  at::Tensor matrix_gradient = noise({3, 4}, 1);
  at::Tensor bias_gradient = noise({4}, 2);
  std::unique_ptr<Optimizer> optimizer;
};

TEST(Optim, AFirstStepFollowsEachOptimizersFormula) {
  for (const NamedOps& ops : both_ops()) {
    for (const OptimizerKind kind :
         {OptimizerKind::kAdamW, OptimizerKind::kAdamW8bit, OptimizerKind::kAdafactor}) {
      SCOPED_TRACE(static_cast<int>(kind));
      TwoTensors two(kind, ops.ops);
      const at::Tensor matrix = two.matrix.value.clone();
      const at::Tensor bias = two.bias.value.clone();
      two.step(1);
      EXPECT_TRUE(two.matrix.value.equal(matrix));

      two.step(0);
      at::Tensor change = two.matrix_gradient.sign();
      if (kind == OptimizerKind::kAdafactor) {
        const at::Tensor squares = two.matrix_gradient.square();
        const at::Tensor factored = squares.mean(1, true).mul(squares.mean(0)).div(squares.mean());
        change = two.matrix_gradient.div(factored.sqrt());
        change = change.div(change.square().mean().sqrt().clamp_min(1));
      }
      EXPECT_TRUE(near(two.matrix.value, matrix.mul(0.95).sub(change, 0.1)));
      EXPECT_TRUE(near(two.bias.value, bias.sub(two.bias_gradient.sign(), 0.1)));
    }
  }
}

TEST(Optim, StateIsNamedAsInPyTorch) {
  const Ops ops = fast_ops({});
  TwoTensors two(OptimizerKind::kAdamW, ops);
  two.step(0);
  std::map<std::string, at::Tensor> state;
  for (const StateTensor& tensor : two.optimizer->state())
    state[tensor.info.name] = tensor.parts.at(0).data.view(tensor.info.shape);
  EXPECT_TRUE(near(state.at("step"), scalar(1)));
  EXPECT_TRUE(near(state.at("m.exp_avg"), two.matrix_gradient.mul(0.1)));
  EXPECT_TRUE(near(state.at("b.exp_avg_sq").mul(1000), two.bias_gradient.square()));
}

TEST(Optim, TheProgramsOwnAdamWIsUsed) {
  Ops ops = fast_ops({});
  ops.adamw = [](const AdamTensors& tensors, const AdamStep& step) {
    for (std::size_t i = 0; i < tensors.values.size(); ++i)
      tensors.values[i].sub_(tensors.gradients[i].div(step.divisor), step.rates.learning_rate);
  };
  TwoTensors two(OptimizerKind::kAdamW, ops);
  const at::Tensor descended = two.matrix.value.sub(two.matrix_gradient, 0.1);
  two.step(0);
  EXPECT_TRUE(near(two.matrix.value, descended));
}

TEST(Optim, SchedulesWarmUpAndDecay) {
  const Schedule linear({.num_train_epochs = 2, .learning_rate = 1, .warmup_steps = 2}, 5);
  EXPECT_EQ(linear.steps(), 10);
  EXPECT_EQ(linear.in_steps(0.25), 3);
  EXPECT_DOUBLE_EQ(linear.learning_rate(1), 0.5);
  EXPECT_DOUBLE_EQ(linear.learning_rate(8), 0.25);
  EXPECT_DOUBLE_EQ(Schedule({3, 6, 1, Scheduler::kCosine}, 5).learning_rate(2), 0.75);
}

TEST(Optim, ClipsAndScales) {
  EXPECT_TRUE(near(sum_of_squares(at::arange(4, at::kFloat)), scalar(14)));
  EXPECT_TRUE(near(clipping_divisor(scalar(6), 2), scalar(3)));
  EXPECT_TRUE(near(clipping_divisor(scalar(6), 0), scalar(1)));
  LossScaler scaler(true, at::kCPU);
  scaler.update(scalar(1));
  EXPECT_EQ(scaler.scale().item<float>(), 32768);
}

TEST(Optim, EachRankOwnsASliceOfEachBucket) {
  const Sharding sharding(1024, 512, 2, 1, true);
  ASSERT_EQ(sharding.buckets().size(), 2);
  EXPECT_EQ(sharding.own_slice(sharding.buckets()[1]).begin, 768);
  EXPECT_EQ(sharding.state_length(), 512);
  const std::vector<Piece> pieces = sharding.pieces({500, 20});
  ASSERT_EQ(pieces.size(), 2);
  EXPECT_TRUE(sharding.owns(pieces[0]) && !sharding.owns(pieces[1]));
  EXPECT_EQ(pieces[0].extent.count, 12);
  EXPECT_EQ(pieces[0].state_offset, 244);
}

}  // namespace
}  // namespace compat

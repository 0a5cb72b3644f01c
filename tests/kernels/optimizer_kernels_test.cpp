#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>

#include "kernel_fixture.h"

namespace lockstep::testing {
namespace {

constexpr double kDivisor = 4;
constexpr double kRate = 0.1;
constexpr double kDecay = 0.2;
constexpr arithmetic::AdamRates kRates{kRate, 0.9, 0.999, 1e-3, kDecay};

class Optimizers : public KernelTest {
 protected:
  [[nodiscard]] at::Tensor zeros(at::IntArrayRef shape, at::ScalarType type = at::kFloat) const {
    return place(at::zeros(shape), type);
  }
  [[nodiscard]] at::Tensor operands(at::IntArrayRef shape) const {
    return dtype == at::kFloat ? at::Tensor() : zeros(shape, dtype);
  }
  [[nodiscard]] AdamStep step(int count, bool skip = false) const {
    return {kRates, scalar(count), scalar(kDivisor), scalar(skip ? 1 : 0)};
  }
  static at::Tensor copy(const at::Tensor& x) { return exact(x).detach(); }
  void expect_rounded(const at::Tensor& operands, const at::Tensor& values) const {
    EXPECT_TRUE(!operands.defined() || operands.equal(values.to(dtype)));
  }
};

TEST_P(Optimizers, SquaredNorm) {
  const std::vector tensors = {wide({1}), wide({32768}), wide({70001}, 0.1)};
  at::Tensor expected = at::zeros({}, at::kDouble);
  for (const at::Tensor& tensor : tensors) expected.add_(copy(tensor).square().sum());
  const auto squared_norm = gpu::squared_norm(simple_ops, tensors);
  expect_close(squared_norm(), expected, "squared norm");
  tensors[2][70000] = INFINITY;
  EXPECT_FALSE(squared_norm().isfinite().item<bool>());
}

TEST_P(Optimizers, AdamWFollowsPyTorchAndSkips) {
  std::vector<AdamPiece> pieces;
  std::vector<std::array<at::Tensor, 3>> expected;
  for (const std::int64_t size : {5, 256, 33003}) {
    pieces.push_back({{wide({size}), wide({size}), zeros({size}), zeros({size})},
                      operands({size}),
                      size != 256});
    const QuantizedAdamTensors& t = pieces.back().tensors;
    expected.push_back({copy(t.values), copy(t.first), copy(t.second)});
  }
  const AdamUpdate update = gpu::multi_adamw(simple_ops, pieces);
  for (const int count : {1, 2, 3}) {
    for (const AdamPiece& piece : pieces) piece.tensors.gradients.fill_(NAN);
    update(step(count, /*skip=*/true), {});
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      const at::Tensor& gradients = pieces[i].tensors.gradients;
      gradients.copy_(wide(gradients.sizes()));
      at::_fused_adamw_({expected[i][0]}, {copy(gradients).div(kDivisor)}, {expected[i][1]},
                        {expected[i][2]}, {}, {at::full({}, count, at::kFloat)}, kRate,
                        kRates.beta1, kRates.beta2, pieces[i].decays ? kDecay : 0, kRates.epsilon,
                        false, false);
    }
    update(step(count), {});
  }
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    const QuantizedAdamTensors& t = pieces[i].tensors;
    expect_close(t.values, expected[i][0], "values");
    expect_close(t.first, expected[i][1], "first moments");
    expect_close(t.second, expected[i][2], "second moments");
    expect_rounded(pieces[i].operands, t.values);
  }
}

/// Dequantizes 8-bit codes to fp64.
at::Tensor decode(const at::Tensor& codes, const at::Tensor& scales, float (*of)(int, float)) {
  const at::Tensor table = at::zeros({256}, at::kDouble);
  for (int code = 0; code < 256; ++code) table[code] = of(code, 1);
  return table.index_select(0, codes.cpu().to(at::kLong))
      .mul(scales.cpu().repeat_interleave(arithmetic::kQuantizationBlock));
}

// Each step starts from the moments that the kernel stored, and must store them again to within
// one code, without bias.
TEST_P(Optimizers, QuantizedAdamWFollowsPyTorchStepByStep) {
  constexpr std::int64_t kBlocks = 67;
  constexpr std::int64_t kSize = kBlocks * arithmetic::kQuantizationBlock;
  const AdamPiece piece{{wide({kSize}), wide({kSize}), zeros({kSize}, at::kByte),
                         zeros({kSize}, at::kByte), zeros({kBlocks}), zeros({kBlocks})},
                        operands({kSize}),
                        true};
  const QuantizedAdamTensors& t = piece.tensors;
  const auto moments = [&] {
    return std::array{decode(t.first, t.first_scales, arithmetic::decode_first),
                      decode(t.second, t.second_scales, arithmetic::decode_second)};
  };
  const AdamUpdate update = gpu::multi_adamw(simple_ops, {piece});
  for (const int count : {1, 2, 3}) {
    t.gradients.copy_(wide({kSize}));
    const at::Tensor values = copy(t.values);
    const auto expected = moments();
    at::_fused_adamw_({values}, {copy(t.gradients).div(kDivisor)}, {expected[0]}, {expected[1]}, {},
                      {at::full({}, count, at::kFloat)}, kRate, kRates.beta1, kRates.beta2, kDecay,
                      kRates.epsilon, false, false);
    update(step(count), {static_cast<std::uint32_t>(count)});
    expect_close(t.values, values, "values");
    expect_rounded(piece.operands, t.values);
    for (const int i : {0, 1}) {
      const at::Tensor largest = expected[i].abs().view({kBlocks, -1}).amax(1);
      expect_close(i == 0 ? t.first_scales : t.second_scales, largest, "scales");
      const at::Tensor error = moments()[i].sub(expected[i]);
      const at::Tensor one_code = expected[i].abs().div(8).add(largest.max(), 0x1p-15);
      EXPECT_TRUE(error.abs().le(one_code).all().item<bool>());
      EXPECT_NEAR(error.mul(expected[i]).sum().div(expected[i].square().sum()).item<double>(), 0,
                  3e-3);
    }
  }
}

/// One step of the Adafactor paper's algorithms 4 and 5, as transformers runs them for Trainer.
void adafactor_step(const AdafactorTensor& t, const at::Tensor& gradient, int count) {
  const double keep = 1 - std::pow(count, -0.8);
  const at::Tensor squares = gradient.square().add(1e-30);
  at::Tensor estimate;
  if (t.row_averages.defined()) {
    t.row_averages.lerp_(squares.mean(1), 1 - keep);
    t.column_averages.lerp_(squares.mean(0), 1 - keep);
    estimate = t.row_averages.outer(t.column_averages).div(t.row_averages.mean());
  } else {
    estimate = t.column_averages.lerp_(squares, 1 - keep);
  }
  const at::Tensor update = gradient.div(estimate.sqrt());
  t.values.mul_(t.decays ? 1 - (kRate * kDecay) : 1)
      .sub_(update.div(update.square().mean().sqrt().clamp_min(1)), kRate);
}

TEST_P(Optimizers, AdafactorFollowsItsFormulasAndSkips) {
  std::vector<AdafactorTensor> tensors;
  std::vector<AdafactorTensor> expected;
  using Sizes = std::vector<std::int64_t>;
  for (const Sizes& shape : {Sizes{1}, Sizes{300}, Sizes{1, 7}, Sizes{1100, 8}, Sizes{259, 515}}) {
    const bool matrix = shape.size() == 2;
    const AdafactorTensor& t = tensors.emplace_back(
        AdafactorTensor{wide(shape), wide(shape), operands(shape),
                        matrix ? zeros({shape[0]}) : at::Tensor(), zeros({shape.back()}), matrix});
    expected.push_back({copy(t.values),
                        {},
                        {},
                        matrix ? copy(t.row_averages) : at::Tensor(),
                        copy(t.column_averages),
                        matrix});
  }
  const AdafactorUpdate update = gpu::adafactor(simple_ops, tensors);
  // No gradient at first, as for LoRA's A; then growing ones, whose updates are clipped.
  for (const auto& [count, spread] : {std::pair{1, 0.0}, {2, 1e-3}, {3, 1.0}, {4, 0.5}}) {
    for (const AdafactorTensor& t : tensors) t.gradients.fill_(NAN);
    update({kRate, kDecay, scalar(count), scalar(kDivisor), scalar(1)});
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      tensors[i].gradients.copy_(wide(tensors[i].values.sizes(), spread));
      adafactor_step(expected[i], copy(tensors[i].gradients).div(kDivisor), count);
    }
    update({kRate, kDecay, scalar(count), scalar(kDivisor), scalar(0)});
  }
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    expect_close(tensors[i].values, expected[i].values, "values");
    expect_close(tensors[i].column_averages, expected[i].column_averages, "column averages");
    if (tensors[i].decays) expect_close(tensors[i].row_averages, expected[i].row_averages, "rows");
    expect_rounded(tensors[i].operands, tensors[i].values);
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, Optimizers, every_setting());

}  // namespace
}  // namespace lockstep::testing

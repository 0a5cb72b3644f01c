#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/full.h>
#include <ATen/ops/randn.h>
#include <gtest/gtest.h>

#include <tuple>

#include "lockstep/ops/ops.h"
#include "support/tensors.h"

namespace lockstep::testing {

/// Where the kernels run: on fibers over host memory, or in a CUDA build on the first GPU. Empty
/// where they cannot run in that type, or in that order of threads.
std::optional<at::Device> open_kernel_device(at::ScalarType dtype, bool reversed);

/// The dtype; whether views are misaligned from 16 bytes; whether threads run in reverse.
using KernelSetting = std::tuple<at::ScalarType, bool, bool>;

/// Expected values are PyTorch's, in fp64 on the CPU.
class KernelTest : public ::testing::TestWithParam<KernelSetting> {
 protected:
  void SetUp() override {
    const auto found = open_kernel_device(dtype, std::get<2>(GetParam()));
    if (!found) GTEST_SKIP() << "the kernels cannot run so here";
    device = *found;
  }

  /// A copy on the device. It ends where its allocation does, so that ASan sees any overrun.
  [[nodiscard]] at::Tensor place(const at::Tensor& host, at::ScalarType type) const {
    const std::int64_t skipped = std::get<1>(GetParam()) ? 1 : 0;
    const at::Tensor room =
        host.new_empty({skipped + host.numel()}, at::device(device).dtype(type));
    return room.narrow(0, skipped, host.numel()).view(host.sizes()).copy_(host);
  }
  at::Tensor narrow(at::IntArrayRef shape, double spread = 1) {
    return place(at::randn(shape, generator_).mul(spread), dtype);
  }
  at::Tensor wide(at::IntArrayRef shape, double spread = 1) {
    return place(at::randn(shape, generator_).mul(spread), at::kFloat);
  }
  [[nodiscard]] at::Tensor scalar(double value) const {
    return place(at::full({}, value, at::kDouble), at::kFloat);
  }
  [[nodiscard]] DropoutMask mask(std::int64_t rows, double rate) const {
    return {place(at::arange(rows).mul(-77), at::kInt), 5, rate};
  }

  /// A leaf tensor for autograd. An undefined tensor stays undefined.
  static at::Tensor exact(const at::Tensor& x) {
    return x.defined() ? x.to(at::kCPU, at::kDouble, false, /*copy=*/true).requires_grad_() : x;
  }
  static at::Tensor dropout_factors(const DropoutMask& mask, const at::Tensor& like) {
    const at::Tensor ones = like.new_ones(like.sizes(), at::device(at::kCPU).dtype(at::kFloat));
    return reference::dropout(ones, {mask.row_keys.cpu(), mask.site, mask.rate}, {}, at::kDouble);
  }

  /// The arithmetic is fp32, so a half-precision result is off by its one rounding.
  static void expect_close(const at::Tensor& actual, const at::Tensor& expected, const char* what,
                           double at_least = 0) {
    const at::ScalarType type = actual.scalar_type();
    const double rounding = type == at::kBFloat16 ? 0x1p-8 : type == at::kHalf ? 0x1p-11 : 5e-6;
    ASSERT_EQ(actual.sizes(), expected.sizes()) << what;
    EXPECT_LT(relative_error(actual.cpu(), expected.detach()), std::max(rounding, at_least))
        << what << " " << actual.sizes();
  }

  /// A gradient to accumulate into, or one filled with NaN that must be overwritten.
  struct Slot {
    GradientSlot slot;
    at::Tensor before;
  };
  Slot slot(std::int64_t size, bool accumulate) {
    const at::Tensor sum = accumulate ? wide({size}) : wide({size}).fill_(NAN);
    return {{sum, accumulate}, accumulate ? exact(sum) : exact(sum.new_zeros({size}))};
  }
  static void expect_sum(const Slot& slot, const at::Tensor& gradient, const char* what,
                         double at_least = 0) {
    expect_close(slot.slot.sum, slot.before.add(gradient), what, at_least);
  }

  at::ScalarType dtype = std::get<0>(GetParam());
  at::Device device = at::kCPU;
  /// For a fused op that falls back to the simple ops.
  Ops simple_ops = reference_ops();

 private:
  at::Generator generator_ = at::detail::createCPUGenerator(7);
};

inline auto every_setting() {
  return ::testing::Combine(::testing::Values(at::kFloat, at::kBFloat16, at::kHalf),
                            ::testing::Bool(), ::testing::Bool());
}

}  // namespace lockstep::testing

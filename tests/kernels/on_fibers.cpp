#include "kernel_fixture.h"
#include "support/cuda_on_cpu/launcher.h"

// Last, as it defines CUDA's keywords.
#include "support/cuda_on_cpu/cuda_on_cpu.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): ASan's name.
extern "C" const char* __asan_default_options() {
  // LibTorch never frees its registries, and a fiber's locals are on a stack of its own already.
  return "detect_leaks=0:detect_stack_use_after_return=0";
}

namespace lockstep::testing {

std::optional<at::Device> open_kernel_device(at::ScalarType /*dtype*/, bool reversed) {
  gpu::set_launcher(at::kCPU, fibers::launch);
  fibers::set_reversed(reversed);
  return at::kCPU;
}

namespace {

/// Returns what thread 0 reads of the last thread's write, and vice versa.
std::pair<int, int> exchange(bool with_barrier) {
  std::array<int, 64> written{};
  std::array<int, 64> read{};
  fibers::run_grid({1, 1, 1}, 64, [&] {
    const unsigned own = threadIdx.x;
    written[own] = 1;
    if (with_barrier) __syncthreads();
    read[own] = written[63 - own];
  });
  return {read.front(), read.back()};
}

TEST(Fibers, EachOrderShowsOneSideOfAMissingBarrier) {
  for (const bool reversed : {false, true}) {
    fibers::set_reversed(reversed);
    EXPECT_EQ(exchange(true), std::pair(1, 1));
    EXPECT_EQ(exchange(false), reversed ? std::pair(1, 0) : std::pair(0, 1));
  }
}

TEST(Fibers, RefuseABarrierThatOnlySomeThreadsReach) {
  for (const unsigned arriving : {1, 32}) {
    const auto kernel = [&] {
      if (threadIdx.x < arriving) __syncthreads();
    };
    EXPECT_THROW(fibers::run_grid({1, 1, 1}, 64, kernel), std::logic_error);
  }
}

TEST(Fibers, RunUnderAddressSanitizer) {
  gpu::set_launcher(at::kCPU, [](const kernels::Call& call, std::span<const at::Tensor> operands) {
    auto one_row_too_many = std::get<kernels::Dropout>(call);
    ++one_row_too_many.rows;
    fibers::launch(one_row_too_many, operands);
  });
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(cuda::dropout(at::randn({3, 5}), {}, {}, at::kFloat), "heap-buffer-overflow");
}

}  // namespace
}  // namespace lockstep::testing

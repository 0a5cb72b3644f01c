#include <ATen/ops/zeros.h>

#include "kernel_fixture.h"
#include "lockstep/base/rounding.h"

namespace lockstep::testing {
namespace {

class Nf4 : public KernelTest {};

// tests/models/test_4bit.py compares the values with those of bitsandbytes.
TEST_P(Nf4, KernelsDequantizeBitForBitAsPlainPyTorchDoes) {
  for (const std::int64_t size : {1, 63, 64, 16384 + 64, 40001}) {
    const at::Tensor codes = at::zeros({divide_up(size, 2)}, at::kByte);
    const at::Tensor absmax = at::zeros({divide_up(size, Nf4Scales::kBlock)});
    quantize_nf4(wide({size}).cpu(), codes, absmax);
    const Nf4Scales scales = quantize_nf4_scales(absmax);
    const at::Tensor expected = at::zeros({size}, dtype);
    reference::dequantize_nf4(codes, scales, 0, expected);
    for (const std::int64_t block : {std::int64_t{0}, size / 2 / Nf4Scales::kBlock}) {
      const std::int64_t first = block * Nf4Scales::kBlock;
      const at::Tensor rest = codes.slice(0, first / 2);
      const at::Tensor on_gpu = narrow({size - first});
      gpu::dequantize_nf4(place(rest, at::kByte), scales.to(device), block, on_gpu);
      EXPECT_TRUE(on_gpu.cpu().equal(expected.slice(0, first))) << size << " from " << first;
      const at::Tensor on_cpu = at::zeros({size - first}, dtype);
      cpu::dequantize_nf4(rest, scales, block, on_cpu);
      EXPECT_TRUE(on_cpu.equal(expected.slice(0, first))) << size << " from " << first;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, Nf4, every_setting());

}  // namespace
}  // namespace lockstep::testing

#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

// QLoRA's 4-bit NormalFloat with double quantization, laid out as bitsandbytes does. A block of
// values shares a scale, its absmax. The scales, less their mean, are quantized to 8 bits in
// groups.

namespace lockstep {

struct Nf4Scales {
  static constexpr std::int64_t kBlock = 64, kGroup = 256, kLevels = 16;

  /// One byte for each block.
  at::Tensor codes;
  /// fp32, one for each group of blocks.
  at::Tensor group_scales;
  /// fp32: what the 16 value codes stand for, then the 256 scale codes.
  at::Tensor codebook;
  float mean = 0;

  /// Of the three tensors, for a matrix of that many values.
  static std::int64_t bytes(std::int64_t values);
  [[nodiscard]] Nf4Scales to(at::Device device) const;
};

/// Quantizes contiguous fp32 values on the host, two to a byte of `codes`, and writes each block's
/// absmax. A tensor may be quantized in chunks of whole blocks.
void quantize_nf4(const at::Tensor& values, const at::Tensor& codes, const at::Tensor& absmax);

/// Double quantization, on the host.
Nf4Scales quantize_nf4_scales(const at::Tensor& absmax);

/// Fills the contiguous `out` with a tensor's values from `first_block` on, where `codes` starts.
using DequantizeNf4Op = void(const at::Tensor& codes, const Nf4Scales& scales,
                             std::int64_t first_block, const at::Tensor& out);

namespace reference {
DequantizeNf4Op dequantize_nf4;
}
namespace cpu {
DequantizeNf4Op dequantize_nf4;
}
namespace gpu {
DequantizeNf4Op dequantize_nf4;
}

}  // namespace lockstep

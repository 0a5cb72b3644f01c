#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep {

/// RoPE's cos and sin of each row's position times each frequency: fp32 [rows, head size / 2].
/// With fewer columns, only the leading part of each head is rotated, as if it were the whole.
struct RotaryAngles {
  at::Tensor cosines, sines;
};

/// Applies RoPE in place to contiguous x [rows, heads, head size], pairing element i of a head's
/// first half with element i of its second, like transformers' `rotate_half`. `back` applies the
/// inverse rotation, which is the backward pass.
using RotaryOp = void(const at::Tensor& x, const RotaryAngles& angles, bool back);

namespace reference {
RotaryOp rotary;
}
namespace cpu {
RotaryOp rotary;
}

}  // namespace lockstep

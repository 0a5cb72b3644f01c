#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep {

/// Of each row's position times each frequency: fp32 [rows, head size / 2].
struct RotaryAngles {
  at::Tensor cosines, sines;
};

/// Turns contiguous x [rows, heads, head size] in place, pairing element i of a head's first half
/// with element i of its second. Turning `back` is the backward pass.
using RotaryOp = void(const at::Tensor& x, const RotaryAngles& angles, bool back);

namespace reference {
RotaryOp rotary;
}
namespace cpu {
RotaryOp rotary;
}

}  // namespace lockstep

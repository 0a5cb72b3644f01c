#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

#include "lockstep/ops/detail/nf4.h"

// How weights are held where they are not whole tensors: sharded across ranks, or in 4 bits.

namespace lockstep {

struct Parameter;

/// A flat range of a parameter's elements, and the rank that holds it.
struct WeightShard {
  /// Negative if every rank does.
  int rank = -1;
  std::int64_t first = 0, count = 0;
  /// Flat, and undefined on other ranks. They may run on into the parameter's padding.
  at::Tensor value, gradient, operand;
};

struct Nf4Matrix {
  /// What it is dequantized to.
  at::ScalarType dtype = at::kFloat;
  /// For a matrix that is stored [in, out]: the codes are those of [out, in], as in bitsandbytes.
  bool transposed = false;
  /// Every rank holds all of them.
  Nf4Scales scales;
};

/// Matrices of one group that lie next to each other, and are sharded or quantized together.
struct WeightUnit {
  int group = 0;
  /// In the flat buffers' elements. The length divides into an aligned slice for each rank.
  std::int64_t begin = 0, length = 0;
  /// By offset. They are all frozen or all trained.
  std::vector<Parameter*> parameters;
};

}  // namespace lockstep

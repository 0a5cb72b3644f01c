#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "lockstep/ops/arithmetic.h"

// The kernels take raw pointers, so that nvcc never parses LibTorch. Each call queues one launch.

namespace lockstep::cuda {

enum class Element { kFloat, kHalf, kBFloat16 };

struct Buffer {
  void* data;
  Element element;
};

struct DropoutArguments {
  Buffer x, y;
  const float* residual;  // May be null.
  const std::int32_t* row_keys;
  std::uint32_t site;
  arithmetic::DropRate rate;
  int rows, columns;
};

struct CrossEntropyArguments {
  Buffer logits;
  const std::int64_t* targets;
  const float* gradient_scale;  // Null leaves the logits alone.
  float* losses;
  int rows, columns, classes;
};

struct AdamW8bitArguments {
  float* values;
  const float* gradients;
  std::uint8_t *first, *second;
  float *first_scales, *second_scales;
  const float *count, *divisor, *skip;
  arithmetic::AdamRates rates;
  std::uint32_t rounding_key;
  int blocks;
};

void launch(const DropoutArguments& arguments, cudaStream_t stream);
void launch(const CrossEntropyArguments& arguments, cudaStream_t stream);
void launch(const AdamW8bitArguments& arguments, cudaStream_t stream);

}  // namespace lockstep::cuda

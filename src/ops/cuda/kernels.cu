#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cub/block/block_reduce.cuh>

#include "kernels.h"

namespace lockstep::cuda {
namespace {

using namespace arithmetic;

constexpr int kRowThreads = 256;
constexpr int kVocabularyThreads = 1024;

/// Calls `work` with the buffer as a pointer of its own type.
template <class Work>
void with_type(Buffer buffer, const Work& work) {
  switch (buffer.element) {
    case Element::kFloat:
      return work(static_cast<float*>(buffer.data));
    case Element::kHalf:
      return work(static_cast<__half*>(buffer.data));
    case Element::kBFloat16:
      return work(static_cast<__nv_bfloat16*>(buffer.data));
  }
}

__device__ int thread_index() { return static_cast<int>(threadIdx.x); }

struct Largest {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

struct Sum {
  __device__ float operator()(float a, float b) const { return a + b; }
};

/// Every thread of the block gets the result.
template <int kThreads, class Combine>
__device__ float reduce_block(float value, Combine combine) {
  using Reduce = cub::BlockReduce<float, kThreads>;
  __shared__ typename Reduce::TempStorage storage;
  __shared__ float shared;
  const float reduced = Reduce(storage).Reduce(value, combine);
  if (threadIdx.x == 0) shared = reduced;
  __syncthreads();
  const float result = shared;
  __syncthreads();  // The next call reuses the shared memory.
  return result;
}

/// One block per row.
template <class In, class Out>
__global__ void dropout_kernel(const In* x, Out* y, DropoutArguments a) {
  const std::int64_t start = static_cast<std::int64_t>(blockIdx.x) * a.columns;
  const std::uint32_t key = keyed_bits(a.row_keys[blockIdx.x], a.site);
  for (int i = thread_index(); i < a.columns; i += kRowThreads) {
    const float dropped = static_cast<float>(x[start + i]) * dropout_factor(key, i, a.rate);
    y[start + i] = static_cast<Out>(a.residual ? dropped + a.residual[start + i] : dropped);
  }
}

/// One block per row.
template <class T>
__global__ void __launch_bounds__(kVocabularyThreads)
    cross_entropy_kernel(T* logits, CrossEntropyArguments a) {
  T* row = logits + (static_cast<std::int64_t>(blockIdx.x) * a.columns);
  const auto target = static_cast<int>(a.targets[blockIdx.x]);
  // Read before the barriers below, after which other threads overwrite the row.
  const auto target_logit = static_cast<float>(row[target]);
  float top = -INFINITY;
  for (int i = thread_index(); i < a.classes; i += kVocabularyThreads) {
    top = fmaxf(top, static_cast<float>(row[i]));
  }
  top = reduce_block<kVocabularyThreads>(top, Largest());
  float sum = 0;
  for (int i = thread_index(); i < a.classes; i += kVocabularyThreads) {
    sum += exponential(static_cast<float>(row[i]) - top);
  }
  const float log_sum = top + logf(reduce_block<kVocabularyThreads>(sum, Sum()));
  if (threadIdx.x == 0) a.losses[blockIdx.x] = log_sum - target_logit;
  if (a.gradient_scale == nullptr) return;
  const float scale = *a.gradient_scale;
  for (int i = thread_index(); i < a.columns; i += kVocabularyThreads) {
    const float gradient = logit_gradient(static_cast<float>(row[i]), log_sum, i == target, scale);
    row[i] = static_cast<T>(i < a.classes ? gradient : 0.0F);
  }
}

/// One thread per element of a quantization block. Each block of threads takes many of those, so
/// that the step's factors, which need fp64, are computed rarely.
__global__ void adamw_8bit_kernel(AdamW8bitArguments a) {
  if (*a.skip != 0) return;
  __shared__ AdamFactors factors;
  if (threadIdx.x == 0) factors = adam_factors(a.rates, *a.count, *a.divisor);
  __syncthreads();
  for (auto block = static_cast<int>(blockIdx.x); block < a.blocks;
       block += static_cast<int>(gridDim.x)) {
    const std::int64_t i = (static_cast<std::int64_t>(block) * kQuantizationBlock) + threadIdx.x;
    float first = decode_first(a.first[i], a.first_scales[block]);
    float second = decode_second(a.second[i], a.second_scales[block]);
    adam_update(a.values[i], a.gradients[i], first, second, factors);
    const float first_top = reduce_block<kQuantizationBlock>(fabsf(first), Largest());
    const float second_top = reduce_block<kQuantizationBlock>(second, Largest());
    const std::uint32_t noise = keyed_bits(a.rounding_key, static_cast<std::uint32_t>(i));
    a.first[i] = encode_first(first, inverse_scale(first_top), noise);
    a.second[i] = encode_second(second, inverse_scale(second_top), noise);
    if (threadIdx.x == 0) {
      a.first_scales[block] = first_top;
      a.second_scales[block] = second_top;
    }
  }
}

}  // namespace

void launch(const DropoutArguments& arguments, cudaStream_t stream) {
  with_type(arguments.x, [&](auto* x) {
    with_type(arguments.y, [&](auto* y) {
      dropout_kernel<<<arguments.rows, kRowThreads, 0, stream>>>(x, y, arguments);
    });
  });
}

void launch(const CrossEntropyArguments& arguments, cudaStream_t stream) {
  with_type(arguments.logits, [&](auto* logits) {
    cross_entropy_kernel<<<arguments.rows, kVocabularyThreads, 0, stream>>>(logits, arguments);
  });
}

void launch(const AdamW8bitArguments& arguments, cudaStream_t stream) {
  constexpr int kMostThreadBlocks = 2048;
  const int grid = std::min(arguments.blocks, kMostThreadBlocks);
  adamw_8bit_kernel<<<grid, kQuantizationBlock, 0, stream>>>(arguments);
}

}  // namespace lockstep::cuda

#include "packs.h"
#include "reductions.h"

namespace lockstep::kernels {
namespace {

constexpr int kThreads = 256;

/// A block sums one chunk, which is short enough for fp32.
__global__ void __launch_bounds__(kThreads) squared_norm(SquaredNorm a) {
  const Chunk chunk = a.chunks[block_index()];
  const SquaredNorm::Tensor tensor = a.tensors[chunk.tensor];
  const std::int64_t start = chunk.index * SquaredNorm::kChunk;
  float sum = 0;
  for (int at = thread_index() * kPack; at < SquaredNorm::kChunk && start + at < tensor.count;
       at += kThreads * kPack) {
    const Floats x = columns_at(start + at, tensor.count).load(tensor.values);
    sum += sum_of(x * x);
  }
  sum = reduce_block(sum, Sum());
  if (thread_index() == 0) a.partials[block_index()] = sum;
}

}  // namespace

void launch(const SquaredNorm& arguments, Stream stream) {
  launch_grid(squared_norm, {arguments.chunk_count}, kThreads, stream, arguments);
}

}  // namespace lockstep::kernels

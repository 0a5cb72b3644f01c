#include "packs.h"
#include "reductions.h"

// A warp takes 256 elements at a time, which is one quantization block of 8-bit moments.

namespace lockstep::kernels {
namespace {

using namespace arithmetic;

constexpr int kThreads = 256;
static_assert(kWarp * kPack == kQuantizationBlock);

struct Moments {
  Floats first, second;
};

__device__ std::uint64_t load_codes(const void* codes, std::int64_t first) {
  const std::uint8_t* from = static_cast<const std::uint8_t*>(codes) + first;
  if (reinterpret_cast<std::uintptr_t>(from) % kPack == 0)
    return *reinterpret_cast<const std::uint64_t*>(from);
  std::uint64_t bytes = 0;
  LOCKSTEP_EACH(i) bytes |= std::uint64_t{from[i]} << (8U * static_cast<unsigned>(i));
  return bytes;
}

__device__ std::uint8_t code_at(std::uint64_t bytes, int i) {
  return static_cast<std::uint8_t>(bytes >> (8U * static_cast<unsigned>(i)));
}

__device__ void store_codes(void* codes, std::int64_t first, std::uint64_t bytes) {
  std::uint8_t* to = static_cast<std::uint8_t*>(codes) + first;
  if (reinterpret_cast<std::uintptr_t>(to) % kPack == 0) {
    *reinterpret_cast<std::uint64_t*>(to) = bytes;
    return;
  }
  LOCKSTEP_EACH(i) to[i] = code_at(bytes, i);
}

__device__ Moments dequantize(const AdamW::Tensor& tensor, std::int64_t at) {
  const std::uint64_t first = load_codes(tensor.first, at);
  const std::uint64_t second = load_codes(tensor.second, at);
  const float first_scale = tensor.first_scales[at / kQuantizationBlock];
  const float second_scale = tensor.second_scales[at / kQuantizationBlock];
  Moments moments;
  LOCKSTEP_EACH(i) {
    moments.first[i] = decode_first(code_at(first, i), first_scale);
    moments.second[i] = decode_second(code_at(second, i), second_scale);
  }
  return moments;
}

__device__ void quantize(const AdamW::Tensor& tensor, std::int64_t at, const Moments& moments,
                         std::uint32_t rounding_key) {
  float first_top = 0;
  float second_top = 0;
  LOCKSTEP_EACH(i) {
    first_top = fmaxf(first_top, fabsf(moments.first[i]));
    second_top = fmaxf(second_top, moments.second[i]);
  }
  // Once the shuffles are over, every lane has read the old scales.
  first_top = reduce_lanes(first_top, Largest());
  second_top = reduce_lanes(second_top, Largest());
  const float first_inverse = inverse_scale(first_top);
  const float second_inverse = inverse_scale(second_top);
  std::uint64_t first = 0;
  std::uint64_t second = 0;
  LOCKSTEP_EACH(i) {
    const std::uint32_t noise = keyed_bits(rounding_key, static_cast<std::uint32_t>(at + i));
    const unsigned shift = 8U * static_cast<unsigned>(i);
    first |= static_cast<std::uint64_t>(encode_first(moments.first[i], first_inverse, noise))
             << shift;
    second |= static_cast<std::uint64_t>(encode_second(moments.second[i], second_inverse, noise))
              << shift;
  }
  store_codes(tensor.first, at, first);
  store_codes(tensor.second, at, second);
  if (lane_index() != 0) return;
  tensor.first_scales[at / kQuantizationBlock] = first_top;
  tensor.second_scales[at / kQuantizationBlock] = second_top;
}

template <class T, bool kQuantized>
__device__ __forceinline__ void update(const AdamW& a, Chunk chunk, AdamFactors factors) {
  const AdamW::Tensor tensor = a.tensors[chunk.tensor];
  if (!tensor.decays) factors.decay = 1;
  const std::int64_t start = chunk.index * AdamW::kChunk;
  for (std::int64_t at = start + (std::int64_t{thread_index()} * kPack);
       at < start + AdamW::kChunk && at < tensor.count; at += std::int64_t{kThreads} * kPack) {
    const Columns columns = columns_at(at, tensor.count);
    Floats values = columns.load(tensor.values);
    const Floats gradients = columns.load(tensor.gradients);
    Moments moments = kQuantized ? dequantize(tensor, at)
                                 : Moments{widen(columns.fetch<float>(tensor.first)),
                                           widen(columns.fetch<float>(tensor.second))};
    LOCKSTEP_EACH(i) {
      adam_update(values[i], gradients[i], moments.first[i], moments.second[i], factors);
    }
    columns.store<float>(tensor.values, 0, values);
    columns.store<T>(tensor.operands, 0, values);
    if constexpr (kQuantized) {
      quantize(tensor, at, moments, a.rounding_keys[chunk.tensor]);
    } else {
      columns.store<float>(tensor.first, 0, moments.first);
      columns.store<float>(tensor.second, 0, moments.second);
    }
  }
}

/// A block takes many chunks, to amortize `adam_factors`, whose fp64 is slow on most GPUs. Asking
/// for two blocks per SM keeps the compiler from spilling registers to fit a third.
template <class T, bool kQuantized>
__global__ void __launch_bounds__(kThreads, 2) adamw(AdamW a) {
  if (*a.skip != 0) return;
  __shared__ AdamFactors factors;
  if (thread_index() == 0) factors = adam_factors(a.rates, *a.count, *a.divisor);
  __syncthreads();
  for (int chunk = block_index(); chunk < a.chunk_count; chunk += block_count())
    update<T, kQuantized>(a, a.chunks[chunk], factors);
}

}  // namespace

void launch(const AdamW& arguments, Stream stream) {
  constexpr int kMostBlocks = 4096;
  with_type(arguments.element, [&]<class T>(T) {
    launch_grid(arguments.rounding_keys != nullptr ? adamw<T, true> : adamw<T, false>,
                {smaller(arguments.chunk_count, kMostBlocks)}, kThreads, stream, arguments);
  });
}

}  // namespace lockstep::kernels

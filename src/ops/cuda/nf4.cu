#include "packs.h"

namespace lockstep::kernels {
namespace {

constexpr int kNf4Threads = 256;
/// A thread's packs: enough to pay for filling the shared levels.
constexpr int kNf4Rounds = 8;
constexpr std::int64_t kNf4BlockValues = std::int64_t{kNf4Threads} * kNf4Rounds * kPack;

/// A pack's eight codes, with the first byte lowest.
__device__ std::uint32_t fetch_codes(const std::uint8_t* codes, Columns columns) {
  const std::uint8_t* from = codes + (columns.first / 2);
  if (columns.count == kPack && reinterpret_cast<std::uintptr_t>(from) % 4 == 0)
    return *reinterpret_cast<const std::uint32_t*>(from);
  std::uint32_t word = 0;
  for (int i = 0; 2 * i < columns.count; ++i)
    word |= std::uint32_t{from[i]} << (8U * static_cast<unsigned>(i));
  return word;
}

template <class T>
__global__ void __launch_bounds__(kNf4Threads) dequantize_nf4(DequantizeNf4 a) {
  // Sixteen floats lie in sixteen banks, so no lookup conflicts.
  __shared__ float levels[DequantizeNf4::kLevels];
  if (thread_index() < DequantizeNf4::kLevels) levels[thread_index()] = a.codebook[thread_index()];
  __syncthreads();
  for (int round = 0; round < kNf4Rounds; ++round) {
    const std::int64_t pack = (std::int64_t{round} * kNf4Threads) + thread_index();
    const std::int64_t first = (block_index() * kNf4BlockValues) + (pack * kPack);
    if (first >= a.count) return;
    const Columns columns = columns_at(first, a.count);
    const std::uint32_t word = fetch_codes(a.codes, columns);
    const std::int64_t block = a.first_block + (first / DequantizeNf4::kBlock);
    // No FMA: bitsandbytes rounds the product.
    const float scale = __fmul_rn(a.codebook[DequantizeNf4::kLevels + a.scale_codes[block]],
                                  a.group_scales[block / DequantizeNf4::kGroup]) +
                        a.mean;
    Floats values;
    // A byte's first value is its high nibble.
    LOCKSTEP_EACH(i) values[i] = levels[(word >> (4U * (static_cast<unsigned>(i) ^ 1U))) & 15U];
    columns.store<T>(a.out, 0, values * scale);
  }
}

}  // namespace

void launch(const DequantizeNf4& arguments, Stream stream) {
  const auto blocks = static_cast<int>((arguments.count + kNf4BlockValues - 1) / kNf4BlockValues);
  with_type(arguments.element, [&]<class T>(T) {
    launch_grid(dequantize_nf4<T>, {blocks}, kNf4Threads, stream, arguments);
  });
}

}  // namespace lockstep::kernels

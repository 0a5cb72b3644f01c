#include "short_gemm.h"

#include <ATen/Parallel.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <tuple>

// With few rows, a GEMM uses each weight so briefly that waiting for memory takes a fifth of the
// time. oneDNN packs a panel of weights and then multiplies. This does the same, but prefetches the
// next panel while it multiplies.

#ifdef __x86_64__
#define LOCKSTEP_AVX512 [[gnu::target("avx512f")]]
#else
#define LOCKSTEP_AVX512
#endif

namespace lockstep::cpu {
namespace {

constexpr std::int64_t kLanes = 16;
using Vector [[gnu::vector_size(64), gnu::aligned(4), gnu::may_alias]] = float;

/// A tile of c fills 24 of the 32 registers.
constexpr int kTileRows = 6;
constexpr int kTileVectors = 4;
constexpr std::int64_t kPanelColumns = kTileVectors * kLanes;
constexpr std::int64_t kPanelDepth = 768;
constexpr std::int64_t kMostRows = 640;

LOCKSTEP_AVX512 inline Vector& vector_at(float* address) {
  return *reinterpret_cast<Vector*>(address);
}

/// A block of b as laid out in memory: `runs` contiguous ranges of `length` floats.
struct Panel {
  Matrix source;
  std::int64_t runs, length;
};

Panel panel_at(Matrix b, std::int64_t first_k, std::int64_t depth, std::int64_t first_column) {
  if (b.transposed)
    return {{b.row(first_column) + first_k, b.row_stride, true}, kPanelColumns, depth};
  return {{b.row(first_k) + first_column, b.row_stride}, depth, kPanelColumns};
}

/// Prefetches a panel, one cache line per call.
class Prefetcher {
 public:
  explicit Prefetcher(const Panel& panel) : panel_(panel) {}

  void next() {
    if (panel_.runs == 0) return;
    __builtin_prefetch(panel_.source.data + offset_, 0, 2);
    offset_ += kLanes;
    if (offset_ < panel_.length) return;
    offset_ = 0;
    panel_.source.data += panel_.source.row_stride;
    --panel_.runs;
  }

 private:
  Panel panel_;
  std::int64_t offset_ = 0;
};

/// Transposes a 16 x 16 block, by interleaving its two halves four times.
LOCKSTEP_AVX512 inline void transpose(Matrix from, Matrix to) {
  Vector rows[kLanes];  // NOLINT(modernize-avoid-c-arrays): a template would drop the attributes.
  for (int i = 0; i < kLanes; ++i) rows[i] = vector_at(from.row(i));
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    Vector mixed[kLanes];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 8
    for (std::int64_t i = 0; i < kLanes / 2; ++i) {
      const Vector x = rows[i];
      const Vector y = rows[i + (kLanes / 2)];
      mixed[2 * i] =
          __builtin_shufflevector(x, y, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      mixed[(2 * i) + 1] = __builtin_shufflevector(x, y, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13,
                                                   29, 14, 30, 15, 31);
    }
    for (int i = 0; i < kLanes; ++i) rows[i] = mixed[i];
  }
  for (int i = 0; i < kLanes; ++i) vector_at(to.row(i)) = rows[i];
}

/// Lays a panel out as [depth, kPanelColumns].
LOCKSTEP_AVX512 void pack(const Panel& panel, Matrix packed) {
  const Matrix& source = panel.source;
  if (!source.transposed) {
    for (std::int64_t i = 0; i < panel.runs; ++i)
      std::memcpy(packed.row(i), source.row(i), sizeof(float) * kPanelColumns);
    return;
  }
  for (std::int64_t column = 0; column < kPanelColumns; column += kLanes) {
    for (std::int64_t i = 0; i < panel.length; i += kLanes)
      transpose({source.row(column) + i, source.row_stride},
                {packed.row(i) + column, kPanelColumns});
  }
}

template <int kRows>
LOCKSTEP_AVX512 void multiply_tile(Matrix c, Matrix a, Matrix packed, std::int64_t depth, bool add,
                                   Prefetcher& upcoming) {
  constexpr int kStepsPerFetch = 4;
  Prefetcher fetcher = upcoming;          // A copy can stay in registers.
  Vector sums[kRows][kTileVectors] = {};  // NOLINT(modernize-avoid-c-arrays)
  for (int row = 0; row < kRows; ++row) {
    for (int v = 0; v < kTileVectors; ++v) __builtin_prefetch(c.row(row) + (v * kLanes), 1);
  }
  for (std::int64_t first = 0; first < depth; first += kStepsPerFetch) {
    fetcher.next();
#pragma GCC unroll 4
    for (std::int64_t i = first; i < first + kStepsPerFetch; ++i) {
#pragma GCC unroll 6
      for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
        for (int v = 0; v < kTileVectors; ++v)
          sums[row][v] +=
              a.row(row)[i] * vector_at(packed.data + (i * kPanelColumns) + (v * kLanes));
      }
    }
  }
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
    for (int v = 0; v < kTileVectors; ++v) {
      Vector& out = vector_at(c.row(row) + (v * kLanes));
      out = add ? out + sums[row][v] : sums[row][v];
    }
  }
  upcoming = fetcher;
}

constexpr std::array kTiles = {multiply_tile<1>, multiply_tile<2>, multiply_tile<3>,
                               multiply_tile<4>, multiply_tile<5>, multiply_tile<kTileRows>};

}  // namespace

bool suits_short_gemm(Matrix a, std::int64_t m, std::int64_t n, std::int64_t k) {
  return gemm_uses_avx512() && !a.transposed && m <= kMostRows && n % kPanelColumns == 0 &&
         k % kLanes == 0 && n / kPanelColumns >= at::get_num_threads();
}

void short_gemm(Matrix c, Matrix a, Matrix b, std::int64_t m, std::int64_t n, std::int64_t k,
                bool add) {
  at::parallel_for(0, n / kPanelColumns, 1, [&](std::int64_t begin, std::int64_t end) {
    alignas(64) std::array<float, kPanelDepth * kPanelColumns> room;
    const Matrix packed{room.data(), kPanelColumns};
    // Depth is the outer loop, so that its slice of `a` stays in the cache.
    const auto panel = [&](std::int64_t first_k, std::int64_t index) {
      if (index == end) std::tie(first_k, index) = std::pair(first_k + kPanelDepth, begin);
      if (first_k >= k) return Panel{};
      return panel_at(b, first_k, std::min(kPanelDepth, k - first_k), index * kPanelColumns);
    };
    for (std::int64_t first_k = 0; first_k < k; first_k += kPanelDepth) {
      for (std::int64_t index = begin; index < end; ++index) {
        pack(panel(first_k, index), packed);
        Prefetcher upcoming(panel(first_k, index + 1));
        for (std::int64_t row = 0; row < m; row += kTileRows) {
          kTiles[std::min<std::int64_t>(kTileRows, m - row) - 1](
              {c.row(row) + (index * kPanelColumns), c.row_stride},
              {a.row(row) + first_k, a.row_stride}, packed, std::min(kPanelDepth, k - first_k),
              add || first_k > 0, upcoming);
        }
      }
    }
  });
}

}  // namespace lockstep::cpu

#include <cfloat>

#include "packs.h"
#include "reductions.h"

// A block takes one query of one head. One pass finds the maximum and the sums together (an online
// softmax), and a second overwrites the row.

namespace lockstep::kernels {
namespace {

constexpr int kMostThreads = 256;

struct ScoreRow {
  std::int64_t start;
  /// The columns that the query sees.
  int begin, end;
  /// The dropout key of its head.
  std::uint32_t key;
};

__device__ ScoreRow find_row(const CappedSoftmax& a) {
  const int position = a.first_query + (block_index() / a.group % a.queries);
  const int batch = block_index() / (a.group * a.queries);
  ScoreRow row{std::int64_t{block_index()} * a.columns, position + 1 - a.window - a.first_key,
               position + 1 - a.first_key, 0};
  if (a.mask.row_keys == nullptr) return row;
  const int sequence = batch / a.key_heads;
  const int head = (batch % a.key_heads * a.group) + (block_index() % a.group);
  // Padding borrows the last real query's key.
  const int packed = smaller(a.offsets[sequence] + position, a.offsets[sequence + 1] - 1);
  row.key =
      arithmetic::keyed_bits(arithmetic::keyed_bits(a.mask.row_keys[packed], a.mask.site), head);
  return row;
}

struct ScorePack {
  /// Masked scores read as -inf. `gradient` is w.r.t. the probabilities before dropout.
  Floats capped, dropout, gradient;
};

template <class T>
__device__ __forceinline__ ScorePack read_scores(const CappedSoftmax& a, const ScoreRow& row,
                                                 int at) {
  const Columns columns = columns_at(at, a.columns);
  const Packed<T> scores = columns.fetch<T>(a.scores, row.start);
  const Packed<T> gradient = columns.fetch<T>(a.gradient, row.start);
  ScorePack pack{widen(scores), {}, widen(gradient)};
  LOCKSTEP_EACH(i) {
    const bool seen = at + i >= row.begin && at + i < row.end;
    pack.capped[i] = seen ? arithmetic::soft_cap(pack.capped[i], a.cap) : -INFINITY;
    pack.dropout[i] = a.mask.row_keys == nullptr
                          ? 1.0F
                          : arithmetic::dropout_factor(row.key, a.first_key + at + i, a.mask.rate);
  }
  pack.gradient = pack.gradient * pack.dropout;
  return pack;
}

template <class T>
__global__ void __launch_bounds__(kMostThreads) capped_softmax(CappedSoftmax a) {
  const ScoreRow row = find_row(a);
  const int step = thread_count() * kPack;
  float top = -FLT_MAX;  // Finite, so that a masked pack adds 0 and not NaN.
  float total = 0;
  float weighted = 0;
  for (int at = thread_index() * kPack; at < a.columns; at += step) {
    ScorePack pack = read_scores<T>(a, row, at);
    const float old_top = top;
    LOCKSTEP_EACH(i) top = fmaxf(top, pack.capped[i]);
    LOCKSTEP_EACH(i) pack.capped[i] = arithmetic::fast_exp(pack.capped[i] - top);
    const float shrink = arithmetic::fast_exp(old_top - top);
    total = (total * shrink) + sum_of(pack.capped);
    weighted = (weighted * shrink) + sum_of(pack.capped * pack.gradient);
  }
  const float row_top = reduce_block(top, Largest());
  const float shrink = arithmetic::fast_exp(top - row_top);
  float sums[] = {total * shrink, weighted * shrink};
  reduce_block(sums, Sum());
  const float inverse = 1.0F / sums[0];
  const float expected = sums[1] * inverse;

  for (int at = thread_index() * kPack; at < a.columns; at += step) {
    const ScorePack pack = read_scores<T>(a, row, at);
    Floats probabilities;
    Floats d_scores;
    LOCKSTEP_EACH(i) {
      probabilities[i] = arithmetic::fast_exp(pack.capped[i] - row_top) * inverse;
      d_scores[i] = probabilities[i] * (pack.gradient[i] - expected) *
                    arithmetic::soft_cap_slope(fmaxf(pack.capped[i], -a.cap), a.cap);
    }
    const Columns columns = columns_at(at, a.columns);
    columns.store<T>(a.scores, row.start, probabilities * pack.dropout);
    columns.store<T>(a.gradient, row.start, d_scores);
  }
}

}  // namespace

void launch(const CappedSoftmax& arguments, Stream stream) {
  const int rows = arguments.sequences * arguments.key_heads * arguments.queries * arguments.group;
  const int threads = threads_for(arguments.columns, kMostThreads);
  with_type(arguments.element, [&]<class T>(T) {
    launch_grid(capped_softmax<T>, {rows}, threads, stream, arguments);
  });
}

}  // namespace lockstep::kernels

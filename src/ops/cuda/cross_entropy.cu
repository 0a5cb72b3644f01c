#include <cfloat>

#include "packs.h"
#include "reductions.h"

// A block takes a row. One pass finds the maximum and the sum together (an online softmax), and a
// second overwrites the logits with their gradient.

namespace lockstep::kernels {
namespace {

using arithmetic::fast_exp;

// With more rows under way at once, they would not stay in the L2 cache for the second pass.
constexpr int kMostThreads = 1024;

/// Padding reads as -inf.
template <class T>
__device__ Floats load_logits(const CrossEntropy& a, std::int64_t start, Columns columns) {
  Floats logits = widen(columns.fetch<T>(a.logits, start));
  if (a.cap > 0) LOCKSTEP_EACH(i) logits[i] = arithmetic::soft_cap(logits[i], a.cap);
  if (columns.first + kPack <= a.classes) return logits;
  LOCKSTEP_EACH(i) logits[i] = columns.first + i < a.classes ? logits[i] : -INFINITY;
  return logits;
}

template <class T>
__global__ void __launch_bounds__(kMostThreads) cross_entropy(CrossEntropy a) {
  const std::int64_t start = std::int64_t{block_index()} * a.columns;
  const auto target = static_cast<int>(a.targets[block_index()]);
  // Read before the barriers below, after which other threads overwrite the row.
  const float target_logit = load_logits<T>(a, start, {target, 1})[0];
  const int step = thread_count() * kPack;

  float top = -FLT_MAX;  // Finite, so that a pack of padding adds 0 and not NaN.
  float sum = 0;
  int at = thread_index() * kPack;
  for (; at < a.columns; at += step) {
    Floats logits = load_logits<T>(a, start, columns_at(at, a.columns));
    const float old_top = top;
    LOCKSTEP_EACH(i) top = fmaxf(top, logits[i]);
    LOCKSTEP_EACH(i) logits[i] = fast_exp(logits[i] - top);
    sum = (sum * fast_exp(old_top - top)) + sum_of(logits);
  }
  const float row_top = reduce_block(top, Largest());
  const float log_sum = row_top + logf(reduce_block(sum * fast_exp(top - row_top), Sum()));
  if (thread_index() == 0) a.losses[block_index()] = log_sum - target_logit;
  if (a.gradient_scale == nullptr) return;

  const float scale = a.gradient_scale[a.scale_per_row ? block_index() : 0];
  // Backwards, as the row's end is what the cache holds most surely.
  for (at -= step; at >= 0; at -= step) {
    const Columns columns = columns_at(at, a.columns);
    const Floats logits = load_logits<T>(a, start, columns);
    Floats d;
    LOCKSTEP_EACH(i)
    d[i] = (fast_exp(logits[i] - log_sum) - (at + i == target ? 1.0F : 0.0F)) * scale;
    // Padding has no finite slope.
    if (a.cap > 0)
      LOCKSTEP_EACH(i) d[i] *= arithmetic::soft_cap_slope(fmaxf(logits[i], -a.cap), a.cap);
    columns.store<T>(a.logits, start, d);
  }
}

}  // namespace

void launch(const CrossEntropy& arguments, Stream stream) {
  const int threads = threads_for(arguments.columns, kMostThreads);
  with_type(arguments.element, [&]<class T>(T) {
    launch_grid(cross_entropy<T>, {arguments.rows}, threads, stream, arguments);
  });
}

}  // namespace lockstep::kernels

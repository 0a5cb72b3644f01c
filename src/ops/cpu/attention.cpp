#include "lockstep/ops/attention.h"

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <atomic>

#include "gemm.h"
#include "soft_cap.h"
#include "vectorized.h"

// A thread takes one head of one sequence at a time, and its queries a tile at a time. A tile's
// scores stay in the cache and cover only unmasked keys. As in FlashAttention, the backward pass
// recomputes the probabilities from each row's logsumexp.

namespace lockstep::cpu {
namespace {

using namespace arithmetic;

constexpr int kTileRows = 64;

/// The soft cap, softmax and dropout in place. Returns the logsumexp of the scores. `key` is the
/// dropout key of the first column.
LOCKSTEP_VECTORIZED float softmax_row(float* scores, int count, std::uint32_t key, DropRate rate,
                                      float cap) {
  if (cap > 0) cap_row(scores, nullptr, count, cap);
  const float top = largest(scores, count);
  float sum = 0;
#pragma omp simd reduction(+ : sum) simdlen(16)
  for (int i = 0; i < count; ++i) {
    scores[i] = exponential(scores[i] - top);
    sum += scores[i];
  }
  const float inverse = 1.0F / sum;
#pragma omp simd
  for (int i = 0; i < count; ++i) scores[i] *= inverse * dropout_factor(key, i, rate);
  return top + std::log(sum);
}

/// On entry: the scores, and the gradient w.r.t. the probabilities after dropout. On return: those
/// probabilities, and the gradient w.r.t. the scores. `slopes` is scratch for the soft cap.
LOCKSTEP_VECTORIZED void softmax_row_backward(float* scores, float* gradient, int count,
                                              float log_sum, std::uint32_t key, DropRate rate,
                                              float cap, float* slopes) {
  if (cap > 0) cap_row(scores, slopes, count, cap);
  float expected = 0;
#pragma omp simd reduction(+ : expected) simdlen(16)
  for (int i = 0; i < count; ++i) {
    scores[i] = exponential(scores[i] - log_sum);
    gradient[i] *= dropout_factor(key, i, rate);
    expected += scores[i] * gradient[i];
  }
#pragma omp simd
  for (int i = 0; i < count; ++i) {
    gradient[i] = scores[i] * (gradient[i] - expected);
    scores[i] *= dropout_factor(key, i, rate);
  }
  if (cap > 0) multiply_row(gradient, slopes, count);
}

/// Some consecutive queries of one head, and the keys that any of them sees.
class Tile {
 public:
  Tile(const AttentionProblem& problem, std::int64_t sequence, std::int64_t head, int first)
      : problem_(&problem),
        head_(head),
        first_query_(problem.queries->offsets[sequence] + first),
        sequence_start_(problem.keys->offsets[sequence]),
        sequence_keys_(static_cast<int>(problem.keys->length(sequence))),
        first_position_(sequence_keys_ - static_cast<int>(problem.queries->length(sequence)) +
                        first),
        rows_(std::min(kTileRows, sequence_keys_ - first_position_)),
        first_key_(seen_begin(0)),
        columns_(seen_end(rows_ - 1) - first_key_) {}

  [[nodiscard]] int rows() const { return rows_; }
  [[nodiscard]] int columns() const { return columns_; }
  [[nodiscard]] Matrix queries(const at::Tensor& packed) const {
    return rows_at(packed, first_query_);
  }
  [[nodiscard]] Matrix keys(const at::Tensor& packed) const {
    return rows_at(packed, sequence_start_ + first_key_);
  }

  /// The columns that one query sees, and the dropout key of the first.
  struct Row {
    int begin, count;
    std::uint32_t key;
  };

  [[nodiscard]] Row row(int index) const {
    const int begin = seen_begin(index);
    std::uint32_t key = 0;
    if (const DropoutMask& mask = problem_->dropout; mask.rate > 0) {
      key = mask.row_keys.const_data_ptr<std::int32_t>()[first_query_ + index];
      key = advance_key(keyed_bits(keyed_bits(key, mask.site), head_), begin);
    }
    return {begin - first_key_, seen_end(index) - begin, key};
  }

  void clear_unseen(float* values, const Row& row) const {
    std::fill(values, values + row.begin, 0.0F);
    std::fill(values + row.begin + row.count, values + columns_, 0.0F);
  }

 private:
  [[nodiscard]] int seen_begin(int index) const {
    if ((problem_->causal ? problem_->window : problem_->reach) == 0) return 0;
    const std::int64_t earlier = problem_->causal ? problem_->window - 1 : problem_->reach;
    return std::max(0, first_position_ + index - static_cast<int>(earlier));
  }
  [[nodiscard]] int seen_end(int index) const {
    if (!problem_->causal && problem_->reach == 0) return sequence_keys_;
    const std::int64_t later = problem_->causal ? 0 : problem_->reach;
    return std::min(sequence_keys_, first_position_ + index + 1 + static_cast<int>(later));
  }
  [[nodiscard]] Matrix rows_at(const at::Tensor& packed, std::int64_t row) const {
    const std::int64_t own = head_ * packed.size(1) / problem_->q.size(1);
    const Matrix head{packed.data_ptr<float>() + (own * packed.stride(1)), packed.stride(0)};
    return head.from_row(row);
  }

  const AttentionProblem* problem_;
  std::int64_t head_, first_query_, sequence_start_;
  int sequence_keys_, first_position_, rows_, first_key_, columns_;
};

/// Calls `work(tile, scratch)`, where `scratch` holds two tiles of scores and a row. Heads are
/// scheduled dynamically, since lengths vary; the result does not depend on which thread takes
/// which.
template <class Work>
void for_each_tile(const AttentionProblem& problem, const Work& work) {
  const std::int64_t heads = problem.q.size(1);
  const std::int64_t total = problem.queries->count() * heads;
  const std::int64_t threads = std::min<std::int64_t>(at::get_num_threads(), total);
  const at::Tensor scratch =
      at::empty({threads, (2 * kTileRows) + 1, problem.keys->longest}, at::kFloat);
  std::atomic<std::int64_t> next = 0;
  at::parallel_for(0, threads, 1, [&](std::int64_t thread, std::int64_t /*end*/) {
    float* mine = scratch.data_ptr<float>() + (thread * scratch.stride(0));
    for (std::int64_t task = next++; task < total; task = next++) {
      for (int first = 0; first < problem.queries->length(task / heads); first += kTileRows) {
        work(Tile(problem, task / heads, task % heads, first), mine);
      }
    }
  });
}

AttentionResult forward(const AttentionProblem& problem) {
  const at::Tensor q = problem.q.to(at::kFloat);
  const at::Tensor k = problem.k.to(at::kFloat);
  const at::Tensor v = problem.v.to(at::kFloat);
  const at::Tensor output = at::empty(q.sizes(), at::kFloat);
  const at::Tensor log_sums = at::empty({q.size(0), q.size(1)}, at::kFloat);
  const std::int64_t size = q.size(2);
  const auto scale = static_cast<float>(problem.scale);
  const auto cap = static_cast<float>(problem.soft_cap);
  const DropRate rate = drop_rate(problem.dropout.rate);
  for_each_tile(problem, [&](const Tile& tile, float* scratch) {
    const Matrix scores{scratch, tile.columns()};
    const Matrix log_sum = tile.queries(log_sums);
    gemm(scores, tile.queries(q), tile.keys(k).t(), tile.rows(), tile.columns(), size, scale, 0);
    for (int i = 0; i < tile.rows(); ++i) {
      const Tile::Row row = tile.row(i);
      *log_sum.row(i) = softmax_row(scores.row(i) + row.begin, row.count, row.key, rate, cap);
      tile.clear_unseen(scores.row(i), row);
    }
    gemm(tile.queries(output), scores, tile.keys(v), tile.rows(), size, tile.columns(), 1, 0);
  });
  return {output.to(problem.q.scalar_type()), {log_sums}};
}

void backward(const AttentionProblem& problem, const AttentionResult& result,
              const at::Tensor& d_output, const AttentionGradients& gradients) {
  const at::Tensor q = problem.q.to(at::kFloat);
  const at::Tensor k = problem.k.to(at::kFloat);
  const at::Tensor v = problem.v.to(at::kFloat);
  const at::Tensor d_out = d_output.to(at::kFloat);
  const at::Tensor dq = gradients.q.to(at::kFloat);
  // Query heads that share a KV head may run on different threads, so each gets its own dk and dv.
  const auto zeroed = [&](const at::Tensor& gradient) {
    return gradient.size(1) == q.size(1) ? gradient.to(at::kFloat).zero_()
                                         : q.new_zeros({k.size(0), q.size(1), q.size(2)});
  };
  const at::Tensor dk = zeroed(gradients.k);
  const at::Tensor dv = zeroed(gradients.v);
  const std::int64_t size = q.size(2);
  const auto scale = static_cast<float>(problem.scale);
  const auto cap = static_cast<float>(problem.soft_cap);
  const DropRate rate = drop_rate(problem.dropout.rate);
  for_each_tile(problem, [&](const Tile& tile, float* scratch) {
    const int rows = tile.rows();
    const int columns = tile.columns();
    const Matrix scores{scratch, columns};
    const Matrix d_scores = scores.from_row(rows);
    const Matrix log_sum = tile.queries(result.saved[0]);
    gemm(scores, tile.queries(q), tile.keys(k).t(), rows, columns, size, scale, 0);
    gemm(d_scores, tile.queries(d_out), tile.keys(v).t(), rows, columns, size, 1, 0);
    for (int i = 0; i < rows; ++i) {
      const Tile::Row row = tile.row(i);
      softmax_row_backward(scores.row(i) + row.begin, d_scores.row(i) + row.begin, row.count,
                           *log_sum.row(i), row.key, rate, cap, d_scores.row(rows));
      tile.clear_unseen(scores.row(i), row);
      tile.clear_unseen(d_scores.row(i), row);
    }
    gemm(tile.queries(dq), d_scores, tile.keys(k), rows, size, columns, scale, 0);
    gemm(tile.keys(dk), d_scores.t(), tile.queries(q), columns, size, rows, scale, 1);
    gemm(tile.keys(dv), scores.t(), tile.queries(d_out), columns, size, rows, 1, 1);
  });
  // In fp32 and without GQA, these are self-copies, which ATen skips.
  gradients.q.copy_(dq);
  sum_groups(gradients.k, dk);
  sum_groups(gradients.v, dv);
}

}  // namespace

AttentionOp attention() { return {forward, backward}; }

}  // namespace lockstep::cpu

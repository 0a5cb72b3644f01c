#pragma once

#include <cstdint>
#include <variant>

#include "../activation_math.h"

// Each kernel's arguments: raw pointers, so that nvcc never parses LibTorch and the code that fills
// them in needs no CUDA. A null pointer skips that part of the work. `void*` and `Matrix` operands
// have the dtype `element`. No alignment or particular size is required.

namespace lockstep::kernels {

enum class Element { kFloat, kHalf, kBFloat16 };

/// Each row is contiguous. The stride is in elements.
struct Matrix {
  void* data;
  std::int64_t stride;
};

struct Mask {
  const std::int32_t* row_keys;
  std::uint32_t site;
  arithmetic::DropRate rate;
};

/// A kernel that also sums columns over rows writes `partial_rows` rows of partial sums, which
/// SumPartials adds up. There are no atomics, so ranks that repeat a computation get the same bits.
struct SumPartials {
  static constexpr int kMostJobs = 5;
  struct Job {
    /// sum[c] = the sum of partials[r * stride + f * columns + c] over rows r and folds f.
    const float* partials;
    std::int64_t stride;
    float* sum;
    int rows, folds, columns;
    bool accumulate;
  };
  Job jobs[kMostJobs];
  int job_count;
};

struct CopyColumns {
  static constexpr int kMostJobs = 3;
  struct Job {
    Matrix from, to;
    float* partials;
    int rows, columns;
  };
  Element element;
  Job jobs[kMostJobs];
  int job_count, partial_rows;
};

struct Dropout {
  Element input_element, output_element;
  const void* x;
  const float* residual;
  void* y;
  Mask mask;
  int rows, columns;
};

struct NormForward {
  Element element;
  const float* residual;
  const void* branch;
  Mask mask;
  const float *weight, *bias;
  float epsilon;
  /// Without `mean` it is RMSNorm.
  float *sum, *mean, *inverse_std;
  void* y;
  float* y_fp32;
  int rows, columns;
};

struct NormBackward {
  Element element;
  const float *sum, *mean, *inverse_std, *weight;
  /// The gradient w.r.t. y is the sum of these two.
  const void* dy;
  const float* dy_fp32;
  /// The gradient from the skip connection: in fp32, or split into two half-precision terms.
  const float* later;
  const void *later_rounded, *later_remainder;
  /// The gradient w.r.t. `sum`: in fp32, or split into `d_branch` and its rounding error.
  float* d_sum;
  void *d_remainder, *d_branch;
  Mask mask;
  float *weight_partials, *bias_partials, *branch_partials;
  int rows, columns, partial_rows;
};

/// y = function(x + x_bias) (factor + factor_bias)
struct ActivationForward {
  Element element;
  arithmetic::Function function;
  Matrix x, factor, y;
  const float *x_bias, *factor_bias;
  int rows, columns;
};

struct ActivationBackward {
  /// Its `y`, if not null, is recomputed.
  ActivationForward forward;
  Matrix dy, dx, d_factor;
  float *x_partials, *factor_partials;
  int partial_rows;
};

/// QK-norm and RoPE, or their backward pass, on the heads of q, k and v.
struct Rope {
  /// A head has to fit one warp. Rotating only a part of it can take one thread more.
  static constexpr int kLargestHead = 512, kLargestPartialHead = 496;
  /// [rows, heads, head size]. The strides are in elements.
  struct Heads {
    void* data;
    std::int64_t row_stride;
    int head_stride;
  };
  struct Part {
    Heads from, to;
    /// For QK-norm's backward pass: its input.
    Heads normalized;
    const float* norm_weight;
    float *bias_partials, *norm_partials;
    int heads;
  };
  Element element;
  Part q, k, v;
  const float *cosines, *sines;
  float epsilon;
  bool backward;
  /// RoPE applies to the first `rotated` elements of a head.
  int rows, head_size, rotated, partial_rows;
};

/// Causal attention's soft cap, softmax and dropout, in place on a tile of scores
/// [sequences, key heads, queries, group, columns]. A group is the heads that share a key head.
struct CappedSoftmax {
  Element element;
  void* scores;
  /// Unless null: the gradient w.r.t. the result, which becomes that w.r.t. the scores.
  void* gradient;
  /// Its row keys are those of the packed sequences, which start at `offsets`.
  Mask mask;
  const std::int32_t* offsets;
  float cap;
  int sequences, key_heads, queries, group, columns;
  /// The positions at which the tile starts, and how many keys a query sees.
  int first_query, first_key, window;
};

/// Copies between packed rows and a zero-padded batch [sequences, longest, columns].
struct PadRows {
  static constexpr int kMostJobs = 5;
  struct Job {
    Matrix packed;
    void* padded;
    const std::int32_t* offsets;
    int longest, columns;
  };
  Element element;
  Job jobs[kMostJobs];
  int job_count, sequences;
  bool unpad;
  /// The attention mask [sequences, bias_columns]: 0 for the first job's rows, -inf for padding.
  void* bias;
  int bias_columns;
};

struct CrossEntropy {
  Element element;
  void* logits;
  const std::int64_t* targets;
  /// Null leaves the logits alone.
  const float* gradient_scale;
  float* losses;
  int rows, columns, classes;
  /// Otherwise `gradient_scale` is one value for all rows.
  bool scale_per_row;
  /// The logits' soft cap, or 0.
  float cap;
};

/// A multi-tensor kernel reads two tables in device memory: one of tensors, and one of chunks.
struct Chunk {
  std::int32_t tensor, index;
};

struct SquaredNorm {
  static constexpr std::int64_t kChunk = 1 << 15;
  struct Tensor {
    const float* values;
    std::int64_t count;
  };
  const Tensor* tensors;
  const Chunk* chunks;
  float* partials;
  int chunk_count;
};

struct AdamW {
  static constexpr std::int64_t kChunk = 1 << 14;
  struct Tensor {
    float* values;
    const float* gradients;
    /// The half-precision copy of the weights, of dtype `element`.
    void* operands;
    /// Adam's moments: fp32, or uint8 if there are scales.
    void *first, *second;
    float *first_scales, *second_scales;
    std::int64_t count;
    bool decays;
  };
  Element element;
  const Tensor* tensors;
  const Chunk* chunks;
  /// One for each tensor; null for fp32 moments.
  const std::uint32_t* rounding_keys;
  const float *count, *divisor, *skip;
  arithmetic::AdamRates rates;
  int chunk_count;
};

struct Adafactor {
  /// A chunk is a square tile of a matrix. A vector counts as one row.
  static constexpr int kTile = 256;
  enum class Stage { kSumSquares, kUpdateAverages, kMeasureUpdate, kApply };
  struct Tensor {
    float* values;
    const float* gradients;
    void* operands;
    /// A vector has no row averages.
    float *row_averages, *column_averages;
    /// Where its partial sums start: by row, then by column.
    std::int64_t first_partial;
    int rows, columns, first_chunk;
    bool decays;
  };
  Stage stage;
  Element element;
  const Tensor* tensors;
  const Chunk* chunks;
  /// Scratch memory. The last two have one float for each tensor, and for each chunk.
  float *partials, *row_means, *update_squares;
  const float *count, *divisor, *skip;
  float learning_rate, weight_decay, epsilon, decay_power;
  int tensor_count, chunk_count;
};

struct DequantizeNf4 {
  static constexpr int kBlock = 64, kGroup = 256, kLevels = 16;
  Element element;
  const std::uint8_t *codes, *scale_codes;
  const float *group_scales, *codebook;
  void* out;
  std::int64_t first_block, count;
  float mean;
};

/// A cudaStream_t.
using Stream = void*;

// Each of these queues one launch.
void launch(const SumPartials& arguments, Stream stream);
void launch(const CopyColumns& arguments, Stream stream);
void launch(const Dropout& arguments, Stream stream);
void launch(const NormForward& arguments, Stream stream);
void launch(const NormBackward& arguments, Stream stream);
void launch(const ActivationForward& arguments, Stream stream);
void launch(const ActivationBackward& arguments, Stream stream);
void launch(const Rope& arguments, Stream stream);
void launch(const CappedSoftmax& arguments, Stream stream);
void launch(const PadRows& arguments, Stream stream);
void launch(const CrossEntropy& arguments, Stream stream);
void launch(const SquaredNorm& arguments, Stream stream);
void launch(const AdamW& arguments, Stream stream);
void launch(const Adafactor& arguments, Stream stream);
void launch(const DequantizeNf4& arguments, Stream stream);

using Call = std::variant<SumPartials, CopyColumns, Dropout, NormForward, NormBackward,
                          ActivationForward, ActivationBackward, Rope, CappedSoftmax, PadRows,
                          CrossEntropy, SquaredNorm, AdamW, Adafactor, DequantizeNf4>;

}  // namespace lockstep::kernels

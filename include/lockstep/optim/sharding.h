#pragma once

#include <cstdint>
#include <vector>

namespace lockstep {

/// In place of a rank: replicated on every rank.
inline constexpr int kEveryRank = -1;

/// A range of elements in the flat buffers.
struct Extent {
  std::int64_t begin = 0, count = 0;
};

/// The part of an extent that one rank updates.
struct Piece {
  Extent extent;
  int rank = kEveryRank;
  /// The piece's offset in that rank's optimizer state.
  std::int64_t state_offset = 0;
};

/// ZeRO-style optimizer sharding. Splits the flat buffers into buckets, the unit of communication,
/// and each bucket into one equal slice per rank. Splits are aligned to quantization blocks, and
/// ignore tensor boundaries.
class Sharding {
 public:
  /// Unless `sharded`, every rank updates everything.
  Sharding(std::int64_t length, std::int64_t bucket_length, int ranks, int rank, bool sharded);
  /// No bucket spans two regions. They follow each other, and each divides into aligned slices.
  Sharding(const std::vector<Extent>& regions, std::int64_t bucket_length, int ranks, int rank,
           bool sharded);

  [[nodiscard]] bool sharded() const { return sharded_; }
  [[nodiscard]] const std::vector<Extent>& buckets() const { return buckets_; }
  [[nodiscard]] Extent own_slice(Extent bucket) const;
  /// The elements that this rank keeps optimizer state for.
  [[nodiscard]] std::int64_t state_length() const { return sharded_ ? length_ / ranks_ : length_; }

  /// Splits the extent by owning rank, in order.
  [[nodiscard]] std::vector<Piece> pieces(Extent extent) const;
  [[nodiscard]] bool owns(const Piece& piece) const { return !sharded_ || piece.rank == rank_; }

 private:
  std::int64_t length_ = 0;
  int ranks_, rank_;
  bool sharded_;
  std::vector<Extent> buckets_;
};

}  // namespace lockstep

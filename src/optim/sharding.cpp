#include "lockstep/optim/sharding.h"

#include <algorithm>

#include "lockstep/models/parameters.h"

namespace lockstep {

Sharding::Sharding(std::int64_t length, std::int64_t bucket_length, int ranks, int rank,
                   bool sharded)
    : Sharding(std::vector<Extent>{{0, length}}, bucket_length, ranks, rank, sharded) {}

Sharding::Sharding(const std::vector<Extent>& regions, std::int64_t bucket_length, int ranks,
                   int rank, bool sharded)
    : ranks_(ranks), rank_(rank), sharded_(sharded && ranks > 1) {
  bucket_length = round_up(bucket_length, kParameterAlignment * ranks);
  for (const Extent region : regions) {
    length_ = region.begin + region.count;
    for (std::int64_t begin = region.begin; begin < length_; begin += bucket_length)
      buckets_.push_back({begin, std::min(bucket_length, length_ - begin)});
  }
}

Extent Sharding::own_slice(Extent bucket) const {
  const std::int64_t count = bucket.count / ranks_;
  return {bucket.begin + (rank_ * count), count};
}

std::vector<Piece> Sharding::pieces(Extent extent) const {
  if (!sharded_) return {{extent, kEveryRank, extent.begin}};
  std::vector<Piece> result;
  const std::int64_t end = extent.begin + extent.count;
  for (std::int64_t at = extent.begin; at < end; at += result.back().extent.count) {
    const Extent bucket = *(std::ranges::upper_bound(buckets_, at, {}, &Extent::begin) - 1);
    const std::int64_t slice = bucket.count / ranks_;
    const std::int64_t within = (at - bucket.begin) % slice;
    result.push_back({{at, std::min(slice - within, end - at)},
                      static_cast<int>((at - bucket.begin) / slice),
                      (bucket.begin / ranks_) + within});
  }
  return result;
}

}  // namespace lockstep

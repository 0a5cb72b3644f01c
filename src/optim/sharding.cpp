#include "lockstep/optim/sharding.h"

#include <algorithm>

#include "lockstep/models/parameters.h"

namespace lockstep {

Sharding::Sharding(std::int64_t length, std::int64_t bucket_length, int ranks, int rank,
                   bool sharded)
    : length_(length),
      bucket_length_(round_up(bucket_length, kParameterAlignment * ranks)),
      ranks_(ranks),
      rank_(rank),
      sharded_(sharded && ranks > 1) {
  for (std::int64_t begin = 0; begin < length; begin += bucket_length_) {
    buckets_.push_back({begin, std::min(bucket_length_, length - begin)});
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
    const Extent bucket = buckets_[at / bucket_length_];
    const std::int64_t slice = bucket.count / ranks_;
    const std::int64_t within = (at - bucket.begin) % slice;
    result.push_back({{at, std::min(slice - within, end - at)},
                      static_cast<int>((at - bucket.begin) / slice),
                      (bucket.begin / ranks_) + within});
  }
  return result;
}

}  // namespace lockstep

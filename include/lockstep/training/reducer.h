#pragma once

#include "lockstep/comm/collectives.h"
#include "lockstep/models/parameters.h"
#include "lockstep/optim/sharding.h"

namespace lockstep {

/// Sums the gradients across ranks, bucket by bucket from the buffer's end, which is the order in
/// which the backward pass finishes them.
class GradientReducer {
 public:
  GradientReducer(const Parameters& parameters, const Sharding& sharding, Collectives& collectives)
      : parameters_(&parameters),
        sharding_(&sharding),
        collectives_(&collectives),
        waiting_(sharding.buckets().size()) {}

  /// Starts the buckets that lie wholly at or after `offset`.
  void reduce_from(std::int64_t offset);
  /// Starts the remaining buckets, and waits for all.
  void finish();
  /// This rank's part of the summed gradients' squared norm.
  [[nodiscard]] at::Tensor own_squared_norm() const;
  /// The gradients that make up that part.
  [[nodiscard]] std::vector<at::Tensor> own_gradients() const;
  /// All-gathers the updated weights.
  void gather_values() const;

 private:
  const Parameters* parameters_;
  const Sharding* sharding_;
  Collectives* collectives_;
  /// The buckets before this index have not started.
  std::size_t waiting_;
};

}  // namespace lockstep

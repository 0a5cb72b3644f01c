#pragma once

#include <memory>
#include <span>

#include "lockstep/comm/world.h"

namespace lockstep {

/// Sums and gathers host floats over MPI. Calls only queue the work: a thread does it, in order,
/// while the caller computes. A buffer is not to be touched until `wait` returns. Sums are taken
/// in a fixed order, so they repeat bit for bit and are equal on all ranks.
class FloatExchange {
 public:
  /// All ranks construct it together.
  explicit FloatExchange(World& world);
  FloatExchange(const FloatExchange&) = delete;
  FloatExchange& operator=(const FloatExchange&) = delete;
  /// Finishes the queued work, so the buffers have to outlive it.
  ~FloatExchange();

  void all_reduce(std::span<float> values);
  /// `values` is one equal slice per rank. This rank's slice becomes the sum of all ranks' copies.
  void reduce_scatter(std::span<float> values);
  /// `values` is one equal slice per rank. Each is filled from its rank.
  void all_gather(std::span<float> values);
  void wait();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep

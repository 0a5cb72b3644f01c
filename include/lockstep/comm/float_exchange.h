#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "lockstep/comm/world.h"

namespace lockstep {

/// Asynchronous all-reduce, reduce-scatter and all-gather of host floats over MPI. A background
/// thread runs the queued calls in order while the caller computes, so do not touch a buffer until
/// `wait` returns. The summation order is fixed, so results are bitwise reproducible and equal on
/// all ranks.
class FloatExchange {
 public:
  /// Collective: all ranks must construct it together.
  explicit FloatExchange(World& world);
  FloatExchange(const FloatExchange&) = delete;
  FloatExchange& operator=(const FloatExchange&) = delete;
  /// Finishes the queued work, so the buffers have to outlive it.
  ~FloatExchange();

  void all_reduce(std::span<float> values);
  /// `values` is one equal slice per rank. This rank's slice becomes the sum of all ranks' copies.
  void reduce_scatter(std::span<float> values);
  /// `values` is one equal slice per rank. Slice r is filled with rank r's copy.
  void all_gather(std::span<float> values);
  void wait();
  /// How many calls have been queued so far.
  [[nodiscard]] std::int64_t calls() const;
  /// Waits only for the first `calls`.
  void wait_for(std::int64_t calls);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep

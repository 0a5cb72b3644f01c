#pragma once

#include <span>
#include <vector>

#include "mpi_handles.h"

namespace lockstep {

/// A part of a buffer for each rank, by rank. They may differ in size.
using Slices = std::vector<std::span<float>>;

/// Blocking reduce-scatter and all-gather, the two halves of an all-reduce. Each rank sends
/// directly to every other rank and posts all its sends first. That moves as many bytes as a ring
/// does, but within a node the receiver reads the sender's memory at its own pace while the sender
/// computes.
class SliceTransfer {
 public:
  /// `wait` is called to block on a slower peer.
  SliceTransfer(MPI_Comm communicator, Communicator::Wait wait);

  /// Reduce-scatter: adds the other ranks' copies to this rank's slice, starting with the next
  /// rank's.
  void reduce(const Slices& slices);
  /// All-gather: receives every other slice from the rank that owns it.
  void gather(const Slices& slices);

 private:
  void start_send(std::span<const float> values, int to);
  MPI_Request start_receive(std::span<float> values, int from);
  void finish(MPI_Request& request);
  void finish_all();
  /// The rank `distance` places after this one.
  [[nodiscard]] int neighbour(int distance) const { return (rank_ + size_ + distance) % size_; }

  MPI_Comm communicator_;
  Communicator::Wait wait_;
  int rank_ = 0;
  int size_ = 0;
  std::vector<float> scratch_;
  std::vector<MPI_Request> requests_;
};

}  // namespace lockstep

#pragma once

#include <functional>
#include <span>
#include <vector>

#include "mpi_handles.h"

namespace lockstep {

/// A part of a buffer for each rank, by rank. They may differ in size.
using Slices = std::vector<std::span<float>>;

/// The two halves of an all-reduce, as blocking calls. Each rank sends straight to each other one
/// and starts all its sends first. That moves as many bytes as a ring does, but within a node the
/// receiver then reads the sender's memory at its own pace, while the sender's core computes.
class SliceTransfer {
 public:
  /// `wait` passes the time while a peer is behind.
  SliceTransfer(MPI_Comm communicator, Communicator::Wait wait);

  /// Adds the other ranks' copies to this rank's slice, starting with the next rank's.
  void reduce(const Slices& slices);
  /// Fills each other slice from its rank.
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

#pragma once

// The C API alone: Open MPI 4 would otherwise bring in its C++ bindings and their library.
#define OMPI_SKIP_MPICXX 1
#include <mpi.h>

#include <functional>

#include "lockstep/base/environment.h"

namespace lockstep {

/// Throws an Error for anything but MPI_SUCCESS.
void check_mpi(int result);

/// MPI_Test: drives MPI's progress and returns whether the request is complete.
bool is_complete(MPI_Request& request);

/// Initializes and finalizes MPI. A single process never initializes it, which saves the start-up
/// time, MPI's threads and, in Open MPI 4, a daemon.
class MpiSession {
 public:
  /// Throws InputError if the launcher started several processes that each have world size 1.
  explicit MpiSession(const Environment& environment);
  MpiSession(const MpiSession&) = delete;
  MpiSession& operator=(const MpiSession&) = delete;
  ~MpiSession();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

 private:
  int rank_ = 0;
  int size_ = 1;
};

/// A duplicate of MPI_COMM_WORLD, so that its messages never match another communicator's.
class Communicator {
 public:
  using Wait = std::function<void(const std::function<bool()>& done)>;

  /// Collective: all ranks must construct it together. `wait` blocks until they have.
  explicit Communicator(const Wait& wait);
  Communicator();
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  [[nodiscard]] MPI_Comm get() const { return handle_; }

 private:
  MPI_Comm handle_ = MPI_COMM_NULL;
};

/// The lowest rank on this rank's node. All ranks call it together.
int first_rank_of_node(int rank);

}  // namespace lockstep

#pragma once

// The C API alone: Open MPI 4 would otherwise bring in its C++ bindings and their library.
#define OMPI_SKIP_MPICXX 1
#include <mpi.h>

#include <functional>

#include "lockstep/base/environment.h"

namespace lockstep {

/// Throws an Error for anything but MPI_SUCCESS.
void check_mpi(int result);

/// Lets MPI advance, and tells whether the request is done.
bool is_complete(MPI_Request& request);

/// MPI's lifetime. A process that runs alone never starts MPI: it has no one to talk to, and is
/// spared the start-up time, the helper threads and, in Open MPI 4, a daemon.
class MpiSession {
 public:
  /// Refuses a launcher that started several worlds of one rank.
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

/// All ranks, in a channel whose messages never meet those of another.
class Communicator {
 public:
  using Wait = std::function<void(const std::function<bool()>& done)>;

  /// All ranks construct it together; `wait` passes the time until they have.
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

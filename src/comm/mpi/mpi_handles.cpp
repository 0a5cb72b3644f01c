#include "mpi_handles.h"

#include <array>
#include <cstdlib>
#include <thread>

#include "launcher.h"
#include "lockstep/base/error.h"
#include "threads.h"

namespace lockstep {
namespace {

/// On one node shared memory is all that MPI needs. Probing for networks is slow and noisy.
void prefer_shared_memory(const Environment& environment) {
  for (const char* choice : {"OMPI_MCA_pml", "OMPI_MCA_btl", "OMPI_MCA_mtl"}) {
    if (environment.get(choice)) return;
  }
  ::setenv("OMPI_MCA_pml", "ob1", 0);
  ::setenv("OMPI_MCA_btl", OMPI_MAJOR_VERSION >= 5 ? "self,sm" : "self,vader", 0);
}

}  // namespace

void check_mpi(int result) {
  if (result == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(result, text.data(), &length);
  throw Error("MPI communication between the ranks failed: {}", text.data());
}

bool is_complete(MPI_Request& request) {
  int done = 0;
  check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
  return done != 0;
}

MpiSession::MpiSession(const Environment& environment) {
  if (may_have_peers(environment)) {
    if (runs_on_one_node(environment)) prefer_shared_memory(environment);
    // MPI_Init waits for all ranks. Meanwhile this thread takes the signals, so that Ctrl-C works.
    const std::jthread listener([](const std::stop_token& stop) {
      poll_until([&] { return stop.stop_requested(); }, Seconds::zero());
    });
    const StopSignalsBlocked for_the_threads_of_mpi;
    int provided = 0;
    check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided));
    if (provided != MPI_THREAD_MULTIPLE) {
      MPI_Finalize();
      throw Error("this MPI library lacks MPI_THREAD_MULTIPLE; use Open MPI 4.1 or newer");
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    if (size_ == 1) MPI_Finalize();
  }
  if (size_ == 1) reject_unconnected_ranks(environment);
}

MpiSession::~MpiSession() {
  if (size_ > 1) MPI_Finalize();
}

Communicator::Communicator(const Wait& wait) {
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(MPI_Comm_idup(MPI_COMM_WORLD, &handle_, &request));
  wait([&] { return is_complete(request); });
}

Communicator::Communicator()
    : Communicator([](const auto& done) { poll_until(done, std::chrono::milliseconds(1)); }) {}

Communicator::~Communicator() { MPI_Comm_free(&handle_); }

int first_rank_of_node(int rank) {
  MPI_Comm node = MPI_COMM_NULL;
  check_mpi(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &node));
  const int result = MPI_Bcast(&rank, 1, MPI_INT, 0, node);
  MPI_Comm_free(&node);
  check_mpi(result);
  return rank;
}

}  // namespace lockstep

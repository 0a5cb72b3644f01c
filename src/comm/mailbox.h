#pragma once

#include <cstdint>
#include <list>
#include <mutex>
#include <string>
#include <vector>

#include "liveness.h"
#include "mpi_handles.h"

namespace lockstep {

/// A message between watchdogs.
struct Letter {
  enum class Kind : std::int32_t {
    kStatus,
    kFailure,   // To rank 0: log `text` and end the job.
    kEnd,       // The cause is logged: exit within `grace`.
    kFarewell,  // The sender's last letter in a job that ends well.
  };

  struct Head {
    Kind kind = Kind::kStatus;
    std::int32_t from = 0;
    RankStatus status;
    std::int64_t exit_code = 0;
    Seconds grace{0};
  };

  Head head;
  std::string text;
};

/// Carries letters without ever waiting for another rank. One that cannot be delivered is lost
/// without an error: that is the silence which the watchdog looks for. Any thread may use it.
class Mailbox {
 public:
  explicit Mailbox(int rank) : rank_(rank) {}

  void send(int to, Letter letter);
  /// The letters that have arrived. It also moves the outgoing ones along.
  std::vector<Letter> collect();
  [[nodiscard]] bool all_sent();
  /// Whether all ranks have got as far as asking this.
  bool all_ready_to_exit();

 private:
  struct Transfer {
    std::string bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  bool start_receiving();

  int rank_;
  Communicator communicator_;
  std::mutex mutex_;
  // Lists, because MPI holds the buffers' addresses.
  std::list<Transfer> outgoing_;
  std::list<Transfer> incoming_;
  std::optional<MPI_Request> exit_barrier_;
};

}  // namespace lockstep

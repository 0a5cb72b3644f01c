#pragma once

#include <cstdint>
#include <list>
#include <mutex>
#include <string>
#include <vector>

#include "../mpi/mpi_handles.h"
#include "liveness.h"

namespace lockstep {

/// A message between watchdogs.
struct WatchdogMessage {
  enum class Kind : std::int32_t {
    kHeartbeat,
    kFailure,   // To rank 0: log `text` and end the job.
    kAbort,     // The cause is logged: exit within `grace`.
    kFinished,  // The sender's last message in a successful job.
  };

  struct Header {
    Kind kind = Kind::kHeartbeat;
    std::int32_t from = 0;
    RankStatus status;
    std::int64_t exit_code = 0;
    Seconds grace{0};
  };

  Header header;
  std::string text;
};

/// Non-blocking messaging between the watchdogs. An undeliverable message is dropped without an
/// error, and the watchdog notices the missing heartbeats. Thread-safe.
class Mailbox {
 public:
  explicit Mailbox(int rank) : rank_(rank) {}

  void send(int to, WatchdogMessage message);
  /// Returns the messages that have arrived, and makes progress on pending sends.
  std::vector<WatchdogMessage> collect();
  [[nodiscard]] bool all_sent();
  /// A non-blocking barrier: true once every rank has called it.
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

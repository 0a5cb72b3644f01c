#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "../mpi/threads.h"

namespace lockstep {

/// Divides `ddp_timeout` between detecting a failure and shutting down. The job must have exited
/// when it expires, so detection ends earlier.
class TimeoutBudget {
 public:
  explicit TimeoutBudget(Seconds timeout);

  [[nodiscard]] Seconds timeout() const { return timeout_; }
  /// How long `rank` waits for a heartbeat. Higher ranks wait longer, so that only the lowest
  /// surviving rank reports the loss of rank 0.
  [[nodiscard]] Seconds heartbeat_timeout(int rank, int ranks) const;
  /// The time from detecting a failure to exiting. The rest of the margin is left for the launcher.
  [[nodiscard]] Seconds grace() const;

 private:
  Seconds timeout_;
  Seconds margin_;
};

/// The counters that a rank sends with each heartbeat.
struct RankStatus {
  std::uint64_t progress = 0;
  /// The number of collectives that the rank has entered.
  std::uint64_t collectives = 0;
  /// The number of its threads that are waiting for other ranks.
  std::uint64_t waiters = 0;
};

/// One rank's view of who is alive and working. Rank 0 watches all the others; they watch rank 0.
/// Times count from the watchdog's start.
class Liveness {
 public:
  Liveness(int rank, std::vector<std::string> hosts);

  void record_heartbeat(int rank, const RankStatus& status, Seconds now);
  /// `rank` has finished normally, so no more heartbeats are expected from it.
  void mark_finished(int rank);
  /// The ranks that this one watches and that have not finished.
  [[nodiscard]] const std::vector<int>& watched() const { return watched_; }

  /// Why the job must be aborted; nullopt while it is healthy.
  [[nodiscard]] std::optional<std::string> failure_reason(const TimeoutBudget& limit,
                                                          Seconds now) const;

 private:
  struct Peer {
    RankStatus status;
    Seconds last_heartbeat{0};
  };

  [[nodiscard]] std::vector<int> silent_since(Seconds time) const;
  [[nodiscard]] std::string describe_stall() const;
  [[nodiscard]] std::string name(const std::vector<int>& ranks) const;

  int rank_;
  std::vector<std::string> hosts_;
  std::vector<Peer> peers_;
  std::vector<int> watched_;
  Seconds last_progress_{0};
};

}  // namespace lockstep

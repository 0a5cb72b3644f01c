#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "threads.h"

namespace lockstep {

/// How `ddp_timeout` is spent. The job has to be gone when it runs out, so the verdict comes early.
class TimeLimit {
 public:
  explicit TimeLimit(Seconds timeout);

  [[nodiscard]] Seconds timeout() const { return timeout_; }
  /// How long `rank` puts up with silence. Higher ranks wait longer, so that only the lowest one
  /// that is left reports the loss of rank 0.
  [[nodiscard]] Seconds patience(int rank, int ranks) const;
  /// From the verdict to the exit. The rest of the margin is the launcher's.
  [[nodiscard]] Seconds grace() const;

 private:
  Seconds timeout_;
  Seconds margin_;
};

/// What a rank's watchdog says of it.
struct RankStatus {
  std::uint64_t progress = 0;
  /// The collectives that it has entered.
  std::uint64_t collectives = 0;
  /// Its threads that are waiting for other ranks.
  std::uint64_t waiters = 0;
};

/// One rank's view of who is alive and working. Rank 0 watches all the others; they watch rank 0.
/// Times count from the watchdog's start.
class Liveness {
 public:
  Liveness(int rank, std::vector<std::string> hosts);

  void hear(int rank, const RankStatus& status, Seconds now);
  /// `rank` has left in good order, so its silence means nothing.
  void dismiss(int rank);
  /// The ranks that this one watches and that have not left.
  [[nodiscard]] const std::vector<int>& watched() const { return watched_; }

  /// Why the job has to end, if it has to.
  [[nodiscard]] std::optional<std::string> verdict(const TimeLimit& limit, Seconds now) const;

 private:
  struct Peer {
    RankStatus status;
    Seconds heard{0};
  };

  [[nodiscard]] std::vector<int> silent_since(Seconds time) const;
  [[nodiscard]] std::string blame_for_standstill() const;
  [[nodiscard]] std::string name(const std::vector<int>& ranks) const;

  int rank_;
  std::vector<std::string> hosts_;
  std::vector<Peer> peers_;
  std::vector<int> watched_;
  Seconds last_progress_{0};
};

}  // namespace lockstep

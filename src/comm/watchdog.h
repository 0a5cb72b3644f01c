#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "failure_actions.h"
#include "liveness.h"
#include "mailbox.h"

namespace lockstep {

/// Until the job has been read.
inline constexpr Seconds kDefaultTimeout{600};

/// Counters that the working threads keep and the watchdog reports.
struct Activity {
  std::atomic<std::uint64_t> progress = 0;
  std::atomic<std::uint64_t> collectives = 0;
  std::atomic<std::uint64_t> waiters = 0;
};

/// Ends all ranks when one fails, is lost or hangs. A thread on each rank trades statuses with
/// rank 0. Ranks leave by `_exit`, as MPI_Abort and MPI_Finalize may wait for a lost host.
/// A single rank has no thread and no time limit, so it can sit in a debugger.
class Watchdog {
 public:
  /// All ranks construct it together, and destroy it together.
  Watchdog(int rank, std::vector<std::string> hosts);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  Activity& activity() { return activity_; }
  FailureActions& failure_actions() { return failure_actions_; }
  void set_timeout(Seconds timeout) { timeout_ = timeout; }
  [[nodiscard]] TimeLimit limit() const { return TimeLimit(timeout_); }

  [[noreturn]] void fail(int exit_code, const std::string& message);

 private:
  void watch();
  void read(const Letter& letter, Seconds now);
  [[nodiscard]] RankStatus status() const;
  /// With a `cause`, this rank logs it and tells the others; without, it has been told.
  [[noreturn]] void end(int exit_code, Seconds grace, const std::optional<std::string>& cause);
  void announce(int exit_code, Seconds grace, const std::string& cause);

  int rank_;
  std::vector<std::string> hosts_;
  Activity activity_;
  FailureActions failure_actions_;
  std::atomic<Seconds> timeout_ = kDefaultTimeout;
  std::atomic<bool> leaving_ = false;
  std::atomic<bool> ending_ = false;
  Liveness liveness_;  // The thread's alone.
  std::optional<Mailbox> mailbox_;
  std::thread thread_;
};

}  // namespace lockstep

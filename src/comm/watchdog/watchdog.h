#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "failure_actions.h"
#include "liveness.h"
#include "mailbox.h"

namespace lockstep {

/// Applies until the job's `ddp_timeout` has been read.
inline constexpr Seconds kDefaultTimeout{600};

/// Logs an error and flushes the log, because `_exit` does not flush.
void log_fatal(std::string_view text);

/// Counters that the working threads keep and the watchdog reports.
struct Activity {
  std::atomic<std::uint64_t> progress = 0;
  std::atomic<std::uint64_t> collectives = 0;
  std::atomic<std::uint64_t> waiters = 0;
};

/// Aborts all ranks when one fails, is lost or hangs. A thread on each rank exchanges heartbeats
/// with rank 0. Ranks exit with `_exit`, because MPI_Abort and MPI_Finalize may block on a lost
/// host. A single rank has no thread and no timeout, so it can be paused in a debugger.
class Watchdog {
 public:
  /// Collective: all ranks must construct it together, and destroy it together.
  Watchdog(int rank, std::vector<std::string> hosts, bool spans_nodes);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  Activity& activity() { return activity_; }
  FailureActions& failure_actions() { return failure_actions_; }
  void set_timeout(Seconds timeout) { timeout_ = timeout; }
  [[nodiscard]] TimeoutBudget limit() const { return TimeoutBudget(timeout_); }

  [[noreturn]] void fail(int exit_code, const std::string& message);
  /// Call it before each poll of MPI. It does not return once ranks are about to exit, because
  /// Open MPI aborts, with an exit code of its own, when it finds a TCP connection reset.
  void halt_if_exiting() const {
    if (exiting_) await_exit();
  }

 private:
  void watch();
  void handle(const WatchdogMessage& message, Seconds now);
  [[nodiscard]] RankStatus status() const;
  /// With a `cause`, this rank logs it and tells the others to abort. Without one, another rank has
  /// already done so.
  [[noreturn]] void abort_job(int exit_code, Seconds grace,
                              const std::optional<std::string>& cause);
  void broadcast_abort(int exit_code, Seconds grace, const std::string& cause);
  bool exit_barrier(Seconds timeout);

  int rank_;
  std::vector<std::string> hosts_;
  bool spans_nodes_;
  Activity activity_;
  FailureActions failure_actions_;
  std::atomic<Seconds> timeout_ = kDefaultTimeout;
  std::atomic<bool> finished_ = false;  // The job is done.
  std::atomic<bool> aborting_ = false;  // The job has failed.
  std::atomic<bool> exiting_ = false;   // The failure actions have run.
  Liveness liveness_;                   // Used only by the watchdog thread.
  std::optional<Mailbox> mailbox_;
  std::thread thread_;
};

}  // namespace lockstep

#include "watchdog.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "../mpi/launcher.h"
#include "lockstep/base/error.h"
#include "lockstep/base/stopwatch.h"

namespace lockstep {
namespace {

using namespace std::chrono_literals;
using Kind = WatchdogMessage::Kind;

constexpr Seconds kTick = 20ms;
/// How long a failed rank waits for rank 0's reply, and how long the failure actions then get.
constexpr Seconds kReplyTimeout = 3s;
constexpr Seconds kFailureGrace = 3s;
/// The delay between a rank's last MPI call and its exit, so that the other ranks stop polling
/// first.
constexpr Seconds kExitDelay = 100ms;

/// Rank 0 exchanges heartbeats with every rank, so large jobs send them less often.
Seconds heartbeat_interval(std::size_t ranks) { return std::max<Seconds>(100ms, 2ms * ranks); }

/// The time for which this process has been running. A long gap between two readings means that it
/// was suspended, and that time does not count towards the heartbeat timeout.
class RunningClock {
 public:
  Seconds read(Seconds longest_gap) {
    return elapsed_ += std::min(Seconds(stopwatch_.lap()), longest_gap);
  }

 private:
  Stopwatch stopwatch_;
  Seconds elapsed_{0};
};

}  // namespace

void log_fatal(std::string_view text) {
  spdlog::error("{}", text);
  spdlog::default_logger()->flush();
}

Watchdog::Watchdog(int rank, std::vector<std::string> hosts, bool spans_nodes)
    : rank_(rank), hosts_(std::move(hosts)), spans_nodes_(spans_nodes), liveness_(rank, hosts_) {
  if (hosts_.size() == 1) return;
  mailbox_.emplace(rank);
  thread_ = start_helper_thread("watchdog", [this] { watch(); });
}

Watchdog::~Watchdog() {
  finished_ = true;
  if (thread_.joinable()) thread_.join();
}

void Watchdog::watch() {
  const std::vector<int> peers = liveness_.watched();
  RunningClock clock;
  Seconds next_heartbeat{0};
  bool sent_finished = false;
  // Receive until every peer has sent kFinished, so that no message is in flight at MPI_Finalize.
  while (!sent_finished || !liveness_.watched().empty() || !mailbox_->all_sent()) {
    std::this_thread::sleep_for(sent_finished ? 1ms : kTick);
    const Seconds now = clock.read(limit().timeout() / 10);
    if (!sent_finished && (finished_ || now >= next_heartbeat)) {
      sent_finished = finished_;
      const WatchdogMessage message{
          {.kind = sent_finished ? Kind::kFinished : Kind::kHeartbeat, .status = status()}};
      for (const int peer : peers) mailbox_->send(peer, message);
      next_heartbeat = now + heartbeat_interval(hosts_.size());
    }
    liveness_.record_heartbeat(rank_, status(), now);
    for (const WatchdogMessage& message : mailbox_->collect()) handle(message, now);
    if (const auto cause = liveness_.failure_reason(limit(), now)) {
      abort_job(kExitFailed, limit().grace(), cause);
    }
  }
}

void Watchdog::handle(const WatchdogMessage& message, Seconds now) {
  const WatchdogMessage::Header& header = message.header;
  switch (header.kind) {
    case Kind::kHeartbeat:
      return liveness_.record_heartbeat(header.from, header.status, now);
    case Kind::kFinished:
      return liveness_.mark_finished(header.from);
    case Kind::kFailure:
      abort_job(static_cast<int>(header.exit_code), kFailureGrace, message.text);
    case Kind::kAbort:
      abort_job(static_cast<int>(header.exit_code), header.grace, std::nullopt);
  }
}

RankStatus Watchdog::status() const {
  return {activity_.progress, activity_.collectives, activity_.waiters};
}

void Watchdog::fail(int exit_code, const std::string& message) {
  if (!mailbox_) abort_job(exit_code, kFailureGrace, message);
  const std::string cause = fmt::format("rank {} on {}: {}", rank_, hosts_[rank_], message);
  if (rank_ != 0) {
    mailbox_->send(0, {{.kind = Kind::kFailure, .exit_code = exit_code}, cause});
    // Rank 0's reply exits this process. Without one, log the error here, before the heartbeat
    // timeout reports rank 0 as lost instead.
    std::this_thread::sleep_for(std::min(kReplyTimeout, limit().timeout() / 4));
  }
  abort_job(exit_code, kFailureGrace, cause);
}

void Watchdog::abort_job(int exit_code, Seconds grace, const std::optional<std::string>& cause) {
  if (aborting_.exchange(true)) await_exit();
  const auto start = std::chrono::steady_clock::now();
  // The timer fires when some rank does not respond, in which case its host may be unreachable.
  const ExitTimer exit_timer(grace, exit_code, [&] {
    if (spans_nodes_ && exit_code == kExitFailed) force_mpirun_to_exit(grace);
  });
  if (cause) broadcast_abort(exit_code, grace, *cause);
  failure_actions_.run();
  spdlog::default_logger()->flush();
  std::fflush(stdout);
  if (mailbox_ && !exit_barrier(grace - (std::chrono::steady_clock::now() - start))) await_exit();
  ::_exit(exit_code);
}

/// The launcher kills the other ranks as soon as one exits, which would interrupt their failure
/// actions.
bool Watchdog::exit_barrier(Seconds timeout) {
  exiting_ = true;
  const auto deadline = std::chrono::steady_clock::now() + timeout - kExitDelay;
  while (!mailbox_->all_ready_to_exit()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(1ms);
  }
  std::this_thread::sleep_for(kExitDelay);
  return true;
}

void Watchdog::broadcast_abort(int exit_code, Seconds grace, const std::string& cause) {
  log_fatal(cause);
  const WatchdogMessage abort_message{
      {.kind = Kind::kAbort, .exit_code = exit_code, .grace = grace}};
  for (int other = 0; other < std::ssize(hosts_); ++other) {
    if (other != rank_) mailbox_->send(other, abort_message);
  }
}

}  // namespace lockstep

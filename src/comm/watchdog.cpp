#include "watchdog.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "launcher.h"
#include "lockstep/base/error.h"

namespace lockstep {
namespace {

using namespace std::chrono_literals;
using Kind = Letter::Kind;

constexpr Seconds kTick = 20ms;
/// How long a failed rank waits for rank 0's answer, and how long failure actions then get.
constexpr Seconds kAnswerWait = 3s;
constexpr Seconds kFailureGrace = 3s;
/// From a rank's last look at MPI to its exit, so that the others have had their last look too.
constexpr Seconds kLinger = 100ms;

/// Rank 0 trades a status with every rank, so large jobs do it less often.
Seconds status_interval(std::size_t ranks) { return std::max<Seconds>(100ms, 2ms * ranks); }

/// The time for which this process has been running. A long gap between two readings means that it
/// was suspended, and that is not held against the other ranks.
class RunningClock {
 public:
  Seconds read(Seconds longest_gap) {
    const auto now = std::chrono::steady_clock::now();
    return elapsed_ += std::min<Seconds>(now - std::exchange(last_, now), longest_gap);
  }

 private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
  Seconds elapsed_{0};
};

}  // namespace

void log_last_words(std::string_view text) {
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
  leaving_ = true;
  if (thread_.joinable()) thread_.join();
}

void Watchdog::watch() {
  const std::vector<int> peers = liveness_.watched();
  RunningClock clock;
  Seconds next_status{0};
  bool said_farewell = false;
  // Reading up to every peer's farewell leaves no letter under way when MPI shuts down.
  while (!said_farewell || !liveness_.watched().empty() || !mailbox_->all_sent()) {
    std::this_thread::sleep_for(said_farewell ? 1ms : kTick);
    const Seconds now = clock.read(limit().timeout() / 10);
    if (!said_farewell && (leaving_ || now >= next_status)) {
      said_farewell = leaving_;
      const Letter letter{
          {.kind = said_farewell ? Kind::kFarewell : Kind::kStatus, .status = status()}};
      for (const int peer : peers) mailbox_->send(peer, letter);
      next_status = now + status_interval(hosts_.size());
    }
    liveness_.hear(rank_, status(), now);
    for (const Letter& letter : mailbox_->collect()) read(letter, now);
    if (const auto cause = liveness_.verdict(limit(), now))
      end(kExitFailed, limit().grace(), cause);
  }
}

void Watchdog::read(const Letter& letter, Seconds now) {
  const Letter::Head& head = letter.head;
  switch (head.kind) {
    case Kind::kStatus:
      return liveness_.hear(head.from, head.status, now);
    case Kind::kFarewell:
      return liveness_.dismiss(head.from);
    case Kind::kFailure:
      end(static_cast<int>(head.exit_code), kFailureGrace, letter.text);
    case Kind::kEnd:
      end(static_cast<int>(head.exit_code), head.grace, std::nullopt);
  }
}

RankStatus Watchdog::status() const {
  return {activity_.progress, activity_.collectives, activity_.waiters};
}

void Watchdog::fail(int exit_code, const std::string& message) {
  if (!mailbox_) end(exit_code, kFailureGrace, message);
  const std::string cause = fmt::format("rank {} on {}: {}", rank_, hosts_[rank_], message);
  if (rank_ != 0) {
    mailbox_->send(0, {{.kind = Kind::kFailure, .exit_code = exit_code}, cause});
    // The answer ends this process. Speak up before the silence of rank 0 becomes the story.
    std::this_thread::sleep_for(std::min(kAnswerWait, limit().timeout() / 4));
  }
  end(exit_code, kFailureGrace, cause);
}

void Watchdog::end(int exit_code, Seconds grace, const std::optional<std::string>& cause) {
  if (ending_.exchange(true)) await_exit();
  const auto start = std::chrono::steady_clock::now();
  // It burns down when some rank does not answer, and then that rank's host may be out of reach.
  const Fuse fuse(grace, exit_code, [&] {
    if (spans_nodes_ && exit_code == kExitFailed) force_mpirun_to_exit(grace);
  });
  if (cause) announce(exit_code, grace, *cause);
  failure_actions_.run();
  spdlog::default_logger()->flush();
  std::fflush(stdout);
  if (mailbox_ && !gather_for_exit(grace - (std::chrono::steady_clock::now() - start)))
    await_exit();
  ::_exit(exit_code);
}

/// The launcher kills the other ranks as soon as one exits, which would cut their actions short.
bool Watchdog::gather_for_exit(Seconds patience) {
  exiting_ = true;
  const auto deadline = std::chrono::steady_clock::now() + patience - kLinger;
  while (!mailbox_->all_ready_to_exit()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(1ms);
  }
  std::this_thread::sleep_for(kLinger);
  return true;
}

void Watchdog::announce(int exit_code, Seconds grace, const std::string& cause) {
  log_last_words(cause);
  const Letter order{{.kind = Kind::kEnd, .exit_code = exit_code, .grace = grace}};
  for (int other = 0; other < std::ssize(hosts_); ++other) {
    if (other != rank_) mailbox_->send(other, order);
  }
}

}  // namespace lockstep

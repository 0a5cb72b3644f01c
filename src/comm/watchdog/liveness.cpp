#include "liveness.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>
#include <utility>

namespace lockstep {

using namespace std::chrono_literals;

// The clamp keeps the timeout above the heartbeat interval, and small enough not to overflow a
// clock.
TimeoutBudget::TimeoutBudget(Seconds timeout)
    : timeout_(std::clamp<Seconds>(timeout, 1s, std::chrono::years(10))),
      margin_(std::min<Seconds>(timeout_ * 0.4, 4s + timeout_ / 50)) {}

Seconds TimeoutBudget::heartbeat_timeout(int rank, int ranks) const {
  return timeout_ - margin_ + margin_ * 0.3 * rank / ranks;
}

Seconds TimeoutBudget::grace() const { return margin_ * 0.2; }

Liveness::Liveness(int rank, std::vector<std::string> hosts)
    : rank_(rank), hosts_(std::move(hosts)), peers_(hosts_.size()) {
  for (int other = 0; other < std::ssize(hosts_); ++other) {
    if ((other == 0) != (rank_ == 0)) watched_.push_back(other);
  }
}

void Liveness::record_heartbeat(int rank, const RankStatus& status, Seconds now) {
  if (status.progress != peers_[rank].status.progress) last_progress_ = now;
  peers_[rank] = {status, now};
}

void Liveness::mark_finished(int rank) { std::erase(watched_, rank); }

std::optional<std::string> Liveness::failure_reason(const TimeoutBudget& limit, Seconds now) const {
  const Seconds heartbeat_timeout = limit.heartbeat_timeout(rank_, static_cast<int>(hosts_.size()));
  const bool stalled = rank_ == 0 && now - last_progress_ > heartbeat_timeout;
  if (!stalled && silent_since(now - heartbeat_timeout).empty()) return std::nullopt;

  // A lost rank also stalls the others, and the stall may be detected first, so look for silent
  // ranks with half the timeout.
  if (const auto silent = silent_since(now - heartbeat_timeout / 2); !silent.empty()) {
    return fmt::format(
        "{} stopped answering: killed, frozen or cut off from the network (ddp_timeout is {:g} s)",
        name(silent), limit.timeout().count());
  }
  return fmt::format("no progress within ddp_timeout ({:g} s): {}", limit.timeout().count(),
                     describe_stall());
}

std::vector<int> Liveness::silent_since(Seconds time) const {
  std::vector<int> silent = watched_;
  std::erase_if(silent, [&](int rank) { return peers_[rank].last_heartbeat >= time; });
  return silent;
}

/// Blames the ranks that are not waiting; ties go to those that have entered the fewest
/// collectives.
std::string Liveness::describe_stall() const {
  const auto blame_order = [](const Peer& peer) {
    return std::tuple(peer.status.waiters > 0, peer.status.collectives);
  };
  const Peer& worst = *std::ranges::min_element(peers_, {}, blame_order);
  std::vector<int> suspects;
  for (int rank = 0; rank < std::ssize(peers_); ++rank) {
    if (blame_order(peers_[rank]) == blame_order(worst)) suspects.push_back(rank);
  }
  if (worst.status.waiters == 0) {
    return name(suspects) + " hung. If the work is only slow, raise ddp_timeout";
  }
  if (suspects.size() < peers_.size()) {
    return "every rank is waiting, with " + name(suspects) + " behind the others";
  }
  return name(suspects) + " are deadlocked, waiting for each other. Check the network and the GPUs";
}

std::string Liveness::name(const std::vector<int>& ranks) const {
  constexpr std::size_t kMostNamed = 4;
  std::vector<std::string> names;
  for (std::size_t i = 0; i < std::min(ranks.size(), kMostNamed); ++i) {
    names.push_back(fmt::format("rank {} on {}", ranks[i], hosts_[ranks[i]]));
  }
  const std::size_t rest = ranks.size() - names.size();
  return fmt::format("{}{}", fmt::join(names, ", "),
                     rest > 0 ? fmt::format(" and {} more", rest) : "");
}

}  // namespace lockstep

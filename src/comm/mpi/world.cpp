#include "lockstep/comm/world.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <optional>

#include "../watchdog/watchdog.h"
#include "launcher.h"
#include "lockstep/base/error.h"
#include "mpi_handles.h"

namespace lockstep {
namespace {

using namespace std::chrono_literals;

/// Long enough for ranks that arrive together to need no sleep.
constexpr Seconds kSpin = 300us;
/// MPI counts in `int`, and each chunk of a long message serves as a heartbeat.
constexpr std::size_t kChunkBytes = std::size_t{4} << 20U;

struct HostInfo {
  std::array<char, HOST_NAME_MAX + 1> host{};
  int node = 0;
};

std::vector<HostInfo> all_gather_hosts(const MpiSession& session) {
  HostInfo mine;
  ::gethostname(mine.host.data(), mine.host.size() - 1);
  std::vector<HostInfo> infos(session.size(), mine);
  if (session.size() == 1) return infos;
  mine.node = first_rank_of_node(session.rank());
  check_mpi(MPI_Allgather(&mine, sizeof(HostInfo), MPI_BYTE, infos.data(), sizeof(HostInfo),
                          MPI_BYTE, MPI_COMM_WORLD));
  return infos;
}

class WaitScope {
 public:
  explicit WaitScope(Activity& activity) : activity_(activity) { ++activity_.waiters; }
  WaitScope(const WaitScope&) = delete;
  WaitScope& operator=(const WaitScope&) = delete;
  ~WaitScope() { --activity_.waiters; }

 private:
  Activity& activity_;
};

}  // namespace

struct World::State {
  explicit State(const Environment& environment) : session(environment) {
    const std::vector<HostInfo> infos = all_gather_hosts(session);
    for (int rank = 0; rank < session.size(); ++rank) {
      hosts.emplace_back(infos[rank].host.data());
      if (infos[rank].node == infos[session.rank()].node) node_ranks.push_back(rank);
    }
    if (session.size() > 1) {
      messages.emplace();
      closing.emplace();
    }
    watchdog.emplace(session.rank(), hosts, node_ranks.size() < hosts.size());
  }

  void wait_until(const std::function<bool()>& done) {
    const WaitScope waiting(watchdog->activity());
    poll(done, kSpin);
    ++watchdog->activity().progress;
  }

  void poll(const std::function<bool()>& done, Seconds spin) const {
    const auto check_done = [&] {
      watchdog->halt_if_exiting();
      return done();
    };
    poll_until(check_done, spin);
  }

  /// Calls one of MPI's non-blocking functions, whose last argument is the request, and waits.
  template <class Function, class... Arguments>
  void complete(Function start, Arguments... arguments) {
    MPI_Request request = MPI_REQUEST_NULL;
    check_mpi(start(arguments..., &request));
    wait_until([&] { return is_complete(request); });
  }

  /// A single rank has nothing to do: the collectives here all work in place.
  template <class Function, class... Arguments>
  void collective(Function start, Arguments... arguments) {
    if (!messages) return;
    ++watchdog->activity().collectives;
    complete(start, arguments..., messages->get());
  }

  void broadcast(std::span<std::byte> bytes, int from) {
    // A long message progresses only while both ends poll, so a barrier first wakes the sleeping
    // ranks.
    if (bytes.size() > kChunkBytes / 64) collective(MPI_Ibarrier);
    in_chunks(bytes, [&](std::byte* chunk, int size) {
      collective(MPI_Ibcast, chunk, size, MPI_BYTE, from);
    });
  }

  template <class Byte, class Action>
  static void in_chunks(std::span<Byte> bytes, const Action& action) {
    for (std::size_t at = 0; at < bytes.size(); at += kChunkBytes) {
      action(bytes.data() + at, static_cast<int>(std::min(kChunkBytes, bytes.size() - at)));
    }
  }

  [[nodiscard]] MPI_Comm channel_to(int peer) const {
    if (peer < 0 || peer >= session.size() || peer == session.rank()) {
      throw Error("rank {} of {} has no peer {}", session.rank(), session.size(), peer);
    }
    return messages->get();
  }

  MpiSession session;
  std::vector<std::string> hosts;
  std::vector<int> node_ranks;
  std::optional<Communicator> messages;
  /// A separate communicator for the final barrier, so that a rank which leaves early cannot match
  /// some other barrier.
  std::optional<Communicator> closing;
  std::optional<Watchdog> watchdog;
};

World::World(const Environment& environment) {
  std::optional<ExitTimer> exit_timer;
  if (may_have_peers(environment)) {
    exit_timer.emplace(kDefaultTimeout, kExitFailed, [] {
      log_fatal(
          "the ranks could not reach each other. Check the firewall, and name the network "
          "to use, as in OMPI_MCA_btl_tcp_if_include=eth0");
    });
  }
  state_ = std::make_unique<State>(environment);
}

World::~World() {
  if (size() == 1) return;
  try {
    state_->complete(MPI_Ibarrier, state_->closing->get());
  } catch (const std::exception& error) {
    fail(kExitFailed, error.what());
  }
  const TimeoutBudget limit = state_->watchdog->limit();
  const ExitTimer exit_timer(limit.heartbeat_timeout(rank(), size()), kExitFailed, [&] {
    log_fatal("the work is done, but MPI did not shut down within ddp_timeout");
    force_mpirun_to_exit(limit.grace());
  });
  state_.reset();
}

int World::rank() const { return state_->session.rank(); }

int World::size() const { return state_->session.size(); }

const std::vector<int>& World::node_ranks() const { return state_->node_ranks; }

int World::local_rank() const {
  return static_cast<int>(std::ranges::find(node_ranks(), rank()) - node_ranks().begin());
}

const std::string& World::host(int rank) const { return state_->hosts.at(rank); }

std::string World::library_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string version = text.data();
  return version.substr(0, version.find_first_of(",\n"));
}

void World::barrier() { state_->collective(MPI_Ibarrier); }

void World::broadcast(std::span<std::byte> bytes) { state_->broadcast(bytes, 0); }

void World::broadcast(std::string& text) {
  std::uint64_t length = text.size();
  state_->collective(MPI_Ibcast, &length, 1, MPI_UINT64_T, 0);
  text.resize(length);
  broadcast(std::as_writable_bytes(std::span(text)));
}

std::vector<std::string> World::all_gather(const std::string& mine) {
  std::vector<std::uint64_t> lengths(size(), mine.size());
  state_->collective(MPI_Iallgather, MPI_IN_PLACE, 1, MPI_UINT64_T, lengths.data(), 1,
                     MPI_UINT64_T);
  const std::uint64_t longest = std::ranges::max(lengths);
  std::vector<std::string> all(size());
  if (longest * size() <= kChunkBytes) {
    std::string padded(longest * size(), '\0');
    padded.replace(longest * rank(), mine.size(), mine);
    const int count = static_cast<int>(longest);
    state_->collective(MPI_Iallgather, MPI_IN_PLACE, count, MPI_BYTE, padded.data(), count,
                       MPI_BYTE);
    for (int from = 0; from < size(); ++from)
      all[from].assign(padded, longest * from, lengths[from]);
    return all;
  }
  all[rank()] = mine;
  for (int from = 0; from < size(); ++from) {
    all[from].resize(lengths[from]);
    state_->broadcast(std::as_writable_bytes(std::span(all[from])), from);
  }
  return all;
}

std::vector<double> World::all_gather(double mine) {
  std::vector<double> all(size(), mine);
  state_->collective(MPI_Iallgather, MPI_IN_PLACE, 1, MPI_DOUBLE, all.data(), 1, MPI_DOUBLE);
  return all;
}

std::uint32_t World::any(std::uint32_t flags) {
  state_->collective(MPI_Iallreduce, MPI_IN_PLACE, &flags, 1, MPI_UINT32_T, MPI_BOR);
  return flags;
}

void World::send(int to, std::span<const std::byte> bytes) {
  MPI_Comm channel = state_->channel_to(to);
  // Synchronous, so that both ends are polling when the chunks start.
  const std::uint64_t length = bytes.size();
  state_->complete(MPI_Issend, &length, 1, MPI_UINT64_T, to, 0, channel);
  State::in_chunks(bytes, [&](const std::byte* chunk, int count) {
    state_->complete(MPI_Isend, chunk, count, MPI_BYTE, to, 0, channel);
  });
}

void World::receive(int from, std::span<std::byte> bytes) {
  MPI_Comm channel = state_->channel_to(from);
  std::uint64_t length = 0;
  state_->complete(MPI_Irecv, &length, 1, MPI_UINT64_T, from, 0, channel);
  if (length != bytes.size()) {
    throw Error("rank {} sent {} bytes where {} were expected", from, length, bytes.size());
  }
  State::in_chunks(bytes, [&](std::byte* chunk, int count) {
    state_->complete(MPI_Irecv, chunk, count, MPI_BYTE, from, 0, channel);
  });
}

void World::set_timeout(std::chrono::duration<double> timeout) {
  beat();
  state_->watchdog->set_timeout(timeout);
}

void World::beat() { ++state_->watchdog->activity().progress; }

void World::wait_until(const std::function<bool()>& done) { state_->wait_until(done); }

void World::poll(const std::function<bool()>& done, Seconds spin) const {
  state_->poll(done, spin);
}

std::shared_ptr<void> World::on_failure(std::function<void()> action) {
  return state_->watchdog->failure_actions().add(std::move(action));
}

void World::fail(int exit_code, const std::string& message) {
  state_->watchdog->fail(exit_code, message);
}

}  // namespace lockstep

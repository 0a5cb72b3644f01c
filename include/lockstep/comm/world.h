#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lockstep/base/environment.h"
#include "lockstep/base/heartbeat.h"

namespace lockstep {

/// The job's process group (MPI_COMM_WORLD), with collectives on host memory. It owns MPI's
/// lifetime and the watchdog. Every rank must make the same calls in the same order, from the main
/// thread. Long waits sleep rather than spin.
class World {
 public:
  /// Throws InputError if the launcher started several processes that each have world size 1.
  explicit World(const Environment& environment);
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  /// Waits for the other ranks. A rank that cannot continue calls `fail` instead.
  ~World();

  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;
  [[nodiscard]] bool is_root() const { return rank() == 0; }
  /// The ranks on this rank's node, in order, itself included.
  [[nodiscard]] const std::vector<int>& node_ranks() const;
  [[nodiscard]] int local_rank() const;
  [[nodiscard]] const std::string& host(int rank) const;
  static std::string library_version();

  void barrier();
  /// Broadcasts from rank 0.
  void broadcast(std::span<std::byte> bytes);
  void broadcast(std::string& text);
  /// Every rank's value, by rank. The strings may differ in size and hold any bytes.
  std::vector<std::string> all_gather(const std::string& mine);
  std::vector<double> all_gather(double mine);
  /// All-reduces `flags` with bitwise OR.
  std::uint32_t any(std::uint32_t flags);
  /// Waits for the matching `receive`, which has to be of the same size.
  void send(int to, std::span<const std::byte> bytes);
  void receive(int from, std::span<std::byte> bytes);

  /// The job ends when no rank has made progress for this long.
  void set_timeout(std::chrono::duration<double> timeout);
  /// Sends the watchdog a heartbeat. Any thread may call it. A completed message also counts as
  /// one.
  void beat();
  [[nodiscard]] Heartbeat heartbeat() {
    return [this] { beat(); };
  }
  /// Polls until `done`. Meanwhile the watchdog sees this rank as waiting for others, not as hung.
  void wait_until(const std::function<bool()>& done);
  /// Registers `action` to run before a failed job exits. It may run on the watchdog's thread and
  /// gets a few seconds at most. It stays registered while the returned handle lives.
  [[nodiscard]] std::shared_ptr<void> on_failure(std::function<void()> action);
  /// Ends every rank with `exit_code`. However many ranks call it, one message is logged, with its
  /// rank and host. Any thread may call it.
  [[noreturn]] void fail(int exit_code, const std::string& message);

 private:
  friend class FloatExchange;
  /// Like `wait_until`, but for background threads: the watchdog does not count the rank as
  /// waiting.
  void poll(const std::function<bool()>& done, std::chrono::duration<double> spin) const;

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep

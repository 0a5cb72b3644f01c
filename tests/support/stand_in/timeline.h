#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <string>

namespace lockstep::stand_in {

inline constexpr std::int64_t kComputeStream = 0;
inline constexpr std::int64_t kOtherStream = 1;

/// Ends the process: the program did something that would be a bug on a real GPU.
[[noreturn]] void violation(const std::string& what);

/// Whether STAND_IN_FAULT asks this rank for that fault. Faults hit the last rank only.
bool has_fault(const std::string& name);

/// Simulates two streams with worst-case timing. Compute work runs at once. Collectives and copies
/// to the host run as late as the event waits allow, so missing synchronization gives wrong numbers
/// or a violation every time rather than occasionally.
class Timeline {
 public:
  struct Event {
    std::int64_t stream, time;
  };

  struct Counts {
    std::int64_t blocking_transfers = 0;
    /// Waits for an event with no work queued behind it, which leave a device idle.
    std::int64_t idle_waits = 0;
    std::int64_t collectives = 0, ops_beside_collectives = 0;
  };

  static Timeline& instance();

  /// Compute work, or the allocator, is about to use this memory.
  void touch(std::span<const std::byte> memory) const;
  void note_compute();
  void queue_download(std::function<void()> copy);
  void queue_collective(std::int64_t stream, std::span<const std::byte> memory,
                        std::function<void()> run);

  [[nodiscard]] Event record(std::int64_t stream) const;
  void block(Event event, std::int64_t stream);
  void query(Event event);

  Counts counts;
  /// An NCCL call has returned, but its kernel is not on the stream yet.
  bool launch_pending = false;

 private:
  struct Work {
    std::int64_t time;
    std::span<const std::byte> memory;
    std::function<void()> run;
  };

  static void run_until(std::deque<Work>& queue, std::int64_t time);

  std::int64_t compute_time_ = 0, other_waited_for_ = 0;
  std::deque<Work> collectives_, downloads_;
};

}  // namespace lockstep::stand_in

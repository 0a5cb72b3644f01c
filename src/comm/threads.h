#pragma once

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <functional>
#include <mutex>
#include <thread>

namespace lockstep {

using Seconds = std::chrono::duration<double>;

/// Keeps the signals that stop a job from this thread, and from the threads it starts meanwhile.
class StopSignalsBlocked {
 public:
  StopSignalsBlocked();
  StopSignalsBlocked(const StopSignalsBlocked&) = delete;
  StopSignalsBlocked& operator=(const StopSignalsBlocked&) = delete;
  ~StopSignalsBlocked();

 private:
  sigset_t before_{};
};

/// A thread that leaves those signals to the main thread. `name` shows in top and gdb.
std::thread start_helper_thread(const char* name, std::function<void()> work);

/// Polls without a pause for `spin`, then sleeps in between, the longer the longer it has waited.
void poll_until(const std::function<bool()>& done, Seconds spin);

/// For a thread that has nothing left to do while another ends the process.
[[noreturn]] void await_exit();

/// Runs `last_act` and ends the process, unless it is destroyed in time. It bounds calls that may
/// never return.
class Fuse {
 public:
  Fuse(Seconds length, int exit_code, std::function<void()> last_act);
  Fuse(const Fuse&) = delete;
  Fuse& operator=(const Fuse&) = delete;
  ~Fuse();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool defused_ = false;
  std::thread thread_;
};

}  // namespace lockstep

#pragma once

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <functional>
#include <mutex>
#include <thread>

namespace lockstep {

using Seconds = std::chrono::duration<double>;

/// While it lives, blocks the signals that stop a job in this thread. New threads inherit the mask.
class StopSignalsBlocked {
 public:
  StopSignalsBlocked();
  StopSignalsBlocked(const StopSignalsBlocked&) = delete;
  StopSignalsBlocked& operator=(const StopSignalsBlocked&) = delete;
  ~StopSignalsBlocked();

 private:
  sigset_t before_{};
};

/// Starts a thread with those signals blocked, so that the main thread gets them. `name` shows in
/// top and gdb.
std::thread start_helper_thread(const char* name, std::function<void()> work);

/// Busy-polls for `spin`, then sleeps between polls, backing off as the wait grows.
void poll_until(const std::function<bool()>& done, Seconds spin);

/// Blocks forever, while another thread exits the process.
[[noreturn]] void await_exit();

/// After `delay`, runs `before_exit` and exits the process, unless it is destroyed first. It puts a
/// timeout on calls that may never return.
class ExitTimer {
 public:
  ExitTimer(Seconds delay, int exit_code, std::function<void()> before_exit);
  ExitTimer(const ExitTimer&) = delete;
  ExitTimer& operator=(const ExitTimer&) = delete;
  ~ExitTimer();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool cancelled_ = false;
  std::thread thread_;
};

}  // namespace lockstep

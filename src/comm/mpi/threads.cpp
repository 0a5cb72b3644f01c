#include "threads.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "lockstep/base/detail/stop_signals.h"

namespace lockstep {

using namespace std::chrono_literals;

StopSignalsBlocked::StopSignalsBlocked() {
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const StopSignal& signal : kStopSignals) sigaddset(&blocked, signal.number);
  pthread_sigmask(SIG_BLOCK, &blocked, &before_);
}

StopSignalsBlocked::~StopSignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

std::thread start_helper_thread(const char* name, std::function<void()> work) {
  const StopSignalsBlocked blocked;
  std::thread thread(std::move(work));
  pthread_setname_np(thread.native_handle(), name);
  return thread;
}

void poll_until(const std::function<bool()>& done, Seconds spin) {
  // Sleeping lengthens a wait by at most this fraction.
  constexpr double kOvershoot = 0.02;
  const auto start = std::chrono::steady_clock::now();
  while (!done()) {
    const Seconds waited = std::chrono::steady_clock::now() - start;
    if (waited < spin) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::clamp<Seconds>(waited * kOvershoot, 50us, 10ms));
    }
  }
}

void await_exit() {
  while (true) ::pause();
}

ExitTimer::ExitTimer(Seconds delay, int exit_code, std::function<void()> before_exit)
    : thread_(start_helper_thread("fuse", [=, this, act = std::move(before_exit)] {
        std::unique_lock lock(mutex_);
        if (changed_.wait_for(lock, delay, [this] { return cancelled_; })) return;
        act();
        ::_exit(exit_code);
      })) {}

ExitTimer::~ExitTimer() {
  {
    const std::scoped_lock lock(mutex_);
    cancelled_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

}  // namespace lockstep

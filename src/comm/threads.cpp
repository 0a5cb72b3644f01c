#include "threads.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

namespace lockstep {

using namespace std::chrono_literals;

StopSignalsBlocked::StopSignalsBlocked() {
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int signal : {SIGUSR1, SIGTERM, SIGINT}) sigaddset(&blocked, signal);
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
  // Sleeping adds at most this share to a wait.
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

Fuse::Fuse(Seconds length, int exit_code, std::function<void()> last_act)
    : thread_(start_helper_thread("fuse", [=, this, act = std::move(last_act)] {
        std::unique_lock lock(mutex_);
        if (changed_.wait_for(lock, length, [this] { return defused_; })) return;
        act();
        ::_exit(exit_code);
      })) {}

Fuse::~Fuse() {
  {
    const std::scoped_lock lock(mutex_);
    defused_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

}  // namespace lockstep

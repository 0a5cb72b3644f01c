#include "lockstep/training/stop.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <ctime>

#include "lockstep/base/detail/stop_signals.h"

namespace lockstep {
namespace {

std::atomic<int> received_signal = 0;

extern "C" void note_signal(int number) {
  received_signal = number;
  if (number != SIGINT) return;
  // Somebody is waiting at a terminal, and a step can take minutes.
  constexpr std::string_view kAnswer =
      "\nStopping after this step, with a checkpoint. Ctrl-C again ends the job without one\n";
  const int saved = errno;
  [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, kAnswer.data(), kAnswer.size());
  errno = saved;
}

}  // namespace

void catch_stop_signal(int number) {
  struct sigaction action{};
  action.sa_handler = note_signal;
  action.sa_flags = static_cast<int>(SA_RESTART | (number == SIGINT ? SA_RESETHAND : 0));
  ::sigaction(number, &action, nullptr);
}

void catch_stop_signals() {
  for (const StopSignal& signal : kStopSignals) {
    struct sigaction current{};
    ::sigaction(signal.number, nullptr, &current);
    // Under nohup, the job is meant to outlive its terminal.
    if (signal.number != SIGHUP || current.sa_handler != SIG_IGN) catch_stop_signal(signal.number);
  }
}

StopWatcher::StopWatcher(std::optional<double> max_minutes, const Environment& environment,
                         Stopwatch since_start)
    : max_minutes_(max_minutes),
      slurm_end_(environment.get_integer("SLURM_JOB_END_TIME")),
      since_start_(since_start) {}

std::string StopWatcher::reason(double seconds_needed) const {
  constexpr double kSlurmMargin = 30;
  const auto* signal = std::ranges::find(kStopSignals, received_signal.load(), &StopSignal::number);
  if (signal != kStopSignals.end()) return signal->name;
  if (!made_progress_) return "";
  if (max_minutes_ && since_start_.seconds() >= *max_minutes_ * 60) return "max_minutes";
  if (slurm_end_ > 0 &&
      std::difftime(*slurm_end_, std::time(nullptr)) < kSlurmMargin + (2 * seconds_needed)) {
    return "SLURM's time limit";
  }
  return "";
}

}  // namespace lockstep

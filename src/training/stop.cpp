#include "lockstep/training/stop.h"

#include <atomic>
#include <csignal>
#include <ctime>

namespace lockstep {
namespace {

std::atomic<int> received_signal = 0;

extern "C" void note_signal(int number) { received_signal = number; }

}  // namespace

void catch_stop_signal(int number) {
  struct sigaction action{};
  action.sa_handler = note_signal;
  action.sa_flags = static_cast<int>(SA_RESTART | (number == SIGINT ? SA_RESETHAND : 0));
  ::sigaction(number, &action, nullptr);
}

StopWatcher::StopWatcher(std::optional<double> max_minutes, const Environment& environment,
                         Stopwatch since_start)
    : max_minutes_(max_minutes),
      slurm_end_(environment.get_integer("SLURM_JOB_END_TIME")),
      since_start_(since_start) {}

std::string StopWatcher::reason(double seconds_needed) const {
  constexpr double kSlurmMargin = 30;
  if (received_signal == SIGUSR1) return "SIGUSR1";
  if (received_signal == SIGTERM) return "SIGTERM";
  if (received_signal == SIGINT) return "SIGINT";
  if (!made_progress_) return "";
  if (max_minutes_ && since_start_.seconds() >= *max_minutes_ * 60) return "max_minutes";
  if (slurm_end_ > 0 &&
      std::difftime(*slurm_end_, std::time(nullptr)) < kSlurmMargin + (2 * seconds_needed)) {
    return "SLURM's time limit";
  }
  return "";
}

}  // namespace lockstep

#pragma once

#include <array>
#include <csignal>

namespace lockstep {

struct StopSignal {
  int number;
  const char* name;
};

/// The signals that ask for a checkpoint and an exit. Helper threads block them.
inline constexpr auto kStopSignals = std::to_array<StopSignal>({{SIGUSR1, "SIGUSR1"},
                                                                {SIGUSR2, "SIGUSR2"},
                                                                {SIGTERM, "SIGTERM"},
                                                                {SIGINT, "SIGINT"},
                                                                {SIGHUP, "SIGHUP"},
                                                                {SIGXCPU, "SIGXCPU"}});

}  // namespace lockstep

#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "lockstep/comm/marker.h"

namespace lockstep {

/// The first five phases make up a step.
enum Phase : std::size_t { kData, kForward, kBackward, kWait, kOptimizer, kEvaluation, kSaving };

inline constexpr std::size_t kStepPhases = kOptimizer + 1;
inline constexpr std::array<std::string_view, kSaving + 1> kPhaseNames = {
    "data", "forward", "backward", "communication wait", "optimizer", "evaluation", "saving"};

using PhaseSeconds = std::array<double, kPhaseNames.size()>;

/// Times phases by the device's own clock, so that timing them makes the host wait for nothing.
class PhaseClock {
 public:
  explicit PhaseClock(c10::Device device) : device_(device) {}

  /// Ends the phase before. Time after `stop` is not counted.
  void enter(Phase phase) { marks_.push_back({phase, Marker(device_)}); }
  void stop() { marks_.push_back({std::nullopt, Marker(device_)}); }

  [[nodiscard]] bool reached() const { return marks_.back().marker.reached(); }
  /// Moves out the marker of the last `stop`.
  [[nodiscard]] Marker take_end() && { return std::move(marks_.back().marker); }
  /// Call it once `reached`.
  void add_to(PhaseSeconds& seconds) const {
    for (std::size_t i = 0; i + 1 < marks_.size(); ++i) {
      if (const auto phase = marks_[i].phase)
        seconds[*phase] += marks_[i + 1].marker.seconds_since(marks_[i].marker);
    }
  }

 private:
  struct Mark {
    std::optional<Phase> phase;
    Marker marker;
  };

  c10::Device device_;
  std::vector<Mark> marks_;
};

}  // namespace lockstep

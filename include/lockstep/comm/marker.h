#pragma once

#include <c10/core/Event.h>

#include <chrono>
#include <optional>

namespace lockstep {

/// A point in a device's queue of work. A CPU has no queue, so there it is simply now.
class Marker {
 public:
  explicit Marker(c10::Device device);

  [[nodiscard]] bool reached() const { return !event_ || event_->query(); }
  /// Both must have been reached.
  [[nodiscard]] double seconds_since(const Marker& earlier) const;

 private:
  std::chrono::steady_clock::time_point time_ = std::chrono::steady_clock::now();
  std::optional<c10::Event> event_;
};

}  // namespace lockstep

#pragma once

#include <c10/core/Event.h>

#include <chrono>
#include <optional>

namespace lockstep {

/// A timing event on the device's current stream, like `torch.cuda.Event`. On a CPU, which runs
/// synchronously, it is the time of construction.
class Marker {
 public:
  explicit Marker(c10::Device device);

  [[nodiscard]] bool reached() const { return !event_ || event_->query(); }
  /// Both markers must have been reached.
  [[nodiscard]] double seconds_since(const Marker& earlier) const;

 private:
  std::chrono::steady_clock::time_point time_ = std::chrono::steady_clock::now();
  std::optional<c10::Event> event_;
};

}  // namespace lockstep

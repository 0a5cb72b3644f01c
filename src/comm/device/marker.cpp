#include "lockstep/comm/marker.h"

#include <c10/core/impl/VirtualGuardImpl.h>

namespace lockstep {
namespace {

/// LibTorch 2.16 deprecates the old name, and 2.10 lacks the new one.
template <typename Flag>
constexpr Flag timing_flag() {
  if constexpr (requires { Flag::TIMING; }) {
    return Flag::TIMING;
  } else {
    return Flag::BACKEND_DEFAULT;
  }
}

}  // namespace

Marker::Marker(c10::Device device) {
  if (device.is_cpu()) return;
  event_.emplace(device.type(), timing_flag<c10::EventFlag>());
  event_->record(c10::impl::VirtualGuardImpl(device.type()).getStream(device));
}

double Marker::seconds_since(const Marker& earlier) const {
  if (event_) return earlier.event_->elapsedTime(*event_) / 1000;
  return std::chrono::duration<double>(time_ - earlier.time_).count();
}

}  // namespace lockstep

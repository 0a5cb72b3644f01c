#include "lockstep/comm/marker.h"

#include <c10/core/impl/VirtualGuardImpl.h>

namespace lockstep {

Marker::Marker(c10::Device device) {
  if (device.is_cpu()) return;
  // The back end's default is the kind of event that keeps time.
  event_.emplace(device.type(), c10::EventFlag::BACKEND_DEFAULT);
  event_->record(c10::impl::VirtualGuardImpl(device.type()).getStream(device));
}

double Marker::seconds_since(const Marker& earlier) const {
  if (event_) return earlier.event_->elapsedTime(*event_) / 1000;
  return std::chrono::duration<double>(time_ - earlier.time_).count();
}

}  // namespace lockstep

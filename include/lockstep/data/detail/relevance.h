#pragma once

namespace lockstep {

/// A document with this label or a higher one is a positive.
inline constexpr float kRelevantLabel = 0.5F;

}  // namespace lockstep

#pragma once

#include <cstdint>

namespace lockstep {

inline std::int64_t divide_up(std::int64_t count, std::int64_t by) {
  return (count / by) + (count % by == 0 ? 0 : 1);
}

}  // namespace lockstep

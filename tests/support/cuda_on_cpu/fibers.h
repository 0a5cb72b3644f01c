#pragma once

#include <functional>

// Runs a CUDA grid on one CPU thread, with a fiber for each CUDA thread. Blocks run one after
// another. A warp runs as far ahead of the others as the barriers let it, and a lane as far as the
// next shuffle, so a missing barrier gives a wrong result in one of the two orders.

namespace lockstep::fibers {

struct Index {
  unsigned x = 0, y = 0, z = 0;
};

struct Position {
  Index thread, block, block_size, grid_size;
};

/// The running fiber's position in the grid.
extern Position position;

/// Whether blocks, warps and lanes run from the last to the first.
void set_reversed(bool reversed);

/// Throws std::logic_error for a launch that CUDA would refuse, and for a barrier or a shuffle that
/// only some threads reach.
void run_grid(Index grid, int threads, const std::function<void()>& kernel);

void barrier();
float shuffle_xor(float value, int distance);

}  // namespace lockstep::fibers

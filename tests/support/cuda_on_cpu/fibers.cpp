#include "fibers.h"

#include <array>
#include <cstdint>
#include <memory>
#include <stdexcept>

#if defined(__SANITIZE_ADDRESS__) && __has_include(<sanitizer/asan_interface.h>)
#define LOCKSTEP_ASAN
#include <sanitizer/asan_interface.h>
#endif

// swapcontext makes a system call for every switch, which would be most of a test's time.
extern "C" void lockstep_switch_stack(void** leaving, void* entering);
asm(R"(
  .pushsection .text
  .globl lockstep_switch_stack
  .hidden lockstep_switch_stack
  .type lockstep_switch_stack, @function
lockstep_switch_stack:
  .irp saved, rbx, rbp, r12, r13, r14, r15
  push %\saved
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp saved, r15, r14, r13, r12, rbp, rbx
  pop %\saved
  .endr
  ret
  .popsection
)");

namespace lockstep::fibers {

Position position;

namespace {

constexpr int kWarp = 32;
constexpr int kMostThreads = 1024;
constexpr std::size_t kStackWords = 16384;

enum class State { kReady, kAtShuffle, kAtBarrier, kDone };

struct Context {
  void* stack_pointer = nullptr;
  const void* stack = nullptr;
  std::size_t stack_bytes = 0;
};

struct Fiber {
  Context context;
  std::unique_ptr<void*[]> stack;
  State state = State::kDone;
  /// Double-buffered, as a lane may reach its next shuffle before its partner has read this one.
  std::array<float, 2> offered{};
  unsigned shuffles = 0;
};

std::array<Fiber, kMostThreads> all;
Context scheduler;
const std::function<void()>* running_kernel = nullptr;
bool runs_reversed = false;

/// ASan has to be told which stack is in use. It reports the previous stack in return.
void arrive([[maybe_unused]] Context* left) {
#ifdef LOCKSTEP_ASAN
  __sanitizer_finish_switch_fiber(nullptr, left != nullptr ? &left->stack : nullptr,
                                  left != nullptr ? &left->stack_bytes : nullptr);
#endif
}

void switch_to(Context& from, const Context& to) {
#ifdef LOCKSTEP_ASAN
  void* fake_stack = nullptr;
  __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_bytes);
#endif
  lockstep_switch_stack(&from.stack_pointer, to.stack_pointer);
  arrive(nullptr);
}

void wait_in(State state) {
  Fiber& fiber = all[position.thread.x];
  fiber.state = state;
  switch_to(fiber.context, scheduler);
}

[[noreturn]] void fiber_main() {
  arrive(&scheduler);
  while (true) {
    (*running_kernel)();
    wait_in(State::kDone);
  }
}

/// A new stack looks as if `fiber_main` had been called, and had switched away at once.
void start(Fiber& fiber) {
  constexpr int kSavedRegisters = 6;
  fiber.stack = std::make_unique_for_overwrite<void*[]>(kStackWords);
  void** return_address = &fiber.stack[kStackWords - 2];
  return_address[0] = reinterpret_cast<void*>(fiber_main);
  return_address[1] = nullptr;
  fiber.context = {static_cast<void*>(return_address - kSavedRegisters),
                   static_cast<const void*>(fiber.stack.get()), kStackWords * sizeof(void*)};
}

unsigned in_order(unsigned index, unsigned count) {
  return runs_reversed ? count - 1 - index : index;
}

/// Runs a warp until all its lanes are at a barrier or done.
State run_warp(unsigned warp) {
  const unsigned first = warp * kWarp;
  do {
    for (unsigned i = 0; i < kWarp; ++i) {
      position.thread.x = first + in_order(i, kWarp);
      switch_to(scheduler, all[position.thread.x].context);
    }
    for (unsigned i = 1; i < kWarp; ++i) {
      if (all[first + i].state != all[first].state)
        throw std::logic_error("only some lanes of a warp reached a shuffle or a barrier");
    }
  } while (all[first].state == State::kAtShuffle);
  return all[first].state;
}

void run_block(unsigned warps) {
  for (unsigned i = 0; i < warps * kWarp; ++i) {
    // Restart a fiber that a failed launch left unfinished.
    if (!all[i].stack || all[i].state != State::kDone) start(all[i]);
    all[i].state = State::kReady;
    all[i].shuffles = 0;
  }
  for (unsigned done = 0; done < warps;) {
    for (unsigned i = 0; i < warps; ++i)
      done += run_warp(in_order(i, warps)) == State::kDone ? 1 : 0;
    if (done != 0 && done != warps) throw std::logic_error("only some warps reached a barrier");
  }
}

}  // namespace

void set_reversed(bool reversed) { runs_reversed = reversed; }

void run_grid(Index grid, int threads, const std::function<void()>& kernel) {
  constexpr unsigned kMostInYOrZ = 65535;
  const std::uint64_t blocks = std::uint64_t{grid.x} * grid.y * grid.z;
  if (blocks == 0 || grid.y > kMostInYOrZ || grid.z > kMostInYOrZ || threads <= 0 ||
      threads > kMostThreads || threads % kWarp != 0) {
    throw std::logic_error("a launch has an invalid grid or block");
  }
  running_kernel = &kernel;
  position = {.block_size = {static_cast<unsigned>(threads), 1, 1}, .grid_size = grid};
  for (unsigned i = 0; i < blocks; ++i) {
    const unsigned block = in_order(i, blocks);
    position.block = {block % grid.x, block / grid.x % grid.y, block / grid.x / grid.y};
    run_block(threads / kWarp);
  }
}

void barrier() { wait_in(State::kAtBarrier); }

float shuffle_xor(float value, int distance) {
  const unsigned own = position.thread.x;
  const unsigned turn = all[own].shuffles++ % 2;
  all[own].offered[turn] = value;
  wait_in(State::kAtShuffle);
  return all[own ^ static_cast<unsigned>(distance)].offered[turn];
}

}  // namespace lockstep::fibers

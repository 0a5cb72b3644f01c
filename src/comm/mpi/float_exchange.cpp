#include "lockstep/comm/float_exchange.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "lockstep/base/error.h"
#include "slice_transfer.h"
#include "threads.h"

namespace lockstep {
namespace {

using namespace std::chrono_literals;

/// The most floats in flight at once, which bounds what MPI buffers for a slow rank.
constexpr std::size_t kRoundFloats = std::size_t{1} << 22U;
/// The thread busy-polls only while the caller is blocked in `wait` and does not need the core.
constexpr Seconds kSpinWhileAwaited = 1ms;

/// Up to `length` floats from `offset` in each of `ranks` nearly equal slices.
Slices slice_by_rank(std::span<float> values, std::size_t ranks, std::size_t offset,
                     std::size_t length) {
  Slices slices;
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    const std::size_t end = values.size() * (rank + 1) / ranks;
    const std::size_t begin = std::min(end, values.size() * rank / ranks + offset);
    slices.push_back(values.subspan(begin, std::min(length, end - begin)));
  }
  return slices;
}

}  // namespace

struct FloatExchange::State {
  struct Operation {
    std::span<float> values;
    bool reduce = false;
    bool gather = false;
  };

  explicit State(World& owner)
      : world(owner),
        communicator([this](const auto& done) { world.wait_until(done); }),
        transfer(communicator.get(),
                 [this](const auto& done) { world.poll(done, awaited ? kSpinWhileAwaited : 0s); }),
        thread(start_helper_thread("exchange", [this] { work(); })) {}

  ~State() {
    wait_for(submitted);
    push(std::nullopt);
    thread.join();
  }

  void submit(const Operation& operation) {
    const bool all_reduce = operation.reduce && operation.gather;
    if (!all_reduce && operation.values.size() % world.size() != 0) {
      throw Error("{} floats do not make {} equal slices", operation.values.size(), world.size());
    }
    ++submitted;
    push(operation);
  }

  void wait_for(std::int64_t calls) {
    awaited = true;
    world.wait_until([&] { return finished >= calls; });
    awaited = false;
  }

  void push(const std::optional<Operation>& entry) {
    {
      const std::scoped_lock lock(mutex);
      queue.push_back(entry);
    }
    queued.notify_one();
  }

  std::optional<Operation> pop() {
    std::unique_lock lock(mutex);
    queued.wait(lock, [this] { return !queue.empty(); });
    const auto entry = queue.front();
    queue.pop_front();
    return entry;
  }

  void work() {
    try {
      for (; const auto operation = pop(); ++finished) run(*operation);
    } catch (const std::exception& error) {
      world.fail(kExitFailed, error.what());
    }
  }

  void run(const Operation& operation) {
    const std::size_t ranks = world.size();
    const std::size_t length = kRoundFloats / ranks;
    for (std::size_t offset = 0; offset * ranks < operation.values.size(); offset += length) {
      const Slices slices = slice_by_rank(operation.values, ranks, offset, length);
      if (operation.reduce) transfer.reduce(slices);
      if (operation.gather) transfer.gather(slices);
      world.beat();
    }
  }

  World& world;
  Communicator communicator;
  SliceTransfer transfer;
  std::mutex mutex;
  std::condition_variable queued;
  /// An empty entry ends the thread.
  std::deque<std::optional<Operation>> queue;
  std::int64_t submitted = 0;
  std::atomic<std::int64_t> finished = 0;
  std::atomic<bool> awaited = false;
  std::thread thread;
};

FloatExchange::FloatExchange(World& world)
    : state_(world.size() > 1 ? std::make_unique<State>(world) : nullptr) {}

FloatExchange::~FloatExchange() = default;

void FloatExchange::all_reduce(std::span<float> values) {
  if (state_) state_->submit({.values = values, .reduce = true, .gather = true});
}

void FloatExchange::reduce_scatter(std::span<float> values) {
  if (state_) state_->submit({.values = values, .reduce = true});
}

void FloatExchange::all_gather(std::span<float> values) {
  if (state_) state_->submit({.values = values, .gather = true});
}

void FloatExchange::wait() { wait_for(calls()); }

std::int64_t FloatExchange::calls() const { return state_ ? state_->submitted : 0; }

void FloatExchange::wait_for(std::int64_t calls) {
  if (state_) state_->wait_for(calls);
}

}  // namespace lockstep

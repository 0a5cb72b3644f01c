#include "timeline.h"

#include <cstdio>
#include <cstdlib>

#include "lockstep/base/environment.h"

namespace lockstep::stand_in {

void violation(const std::string& what) {
  std::fprintf(stderr, "stand-in violation: %s\n", what.c_str());
  std::_Exit(3);
}

bool has_fault(const std::string& name) {
  static const Environment environment = Environment::of_this_process();
  return environment.get("STAND_IN_FAULT") == name &&
         environment.get_integer("OMPI_COMM_WORLD_RANK").value_or(0) + 1 ==
             environment.get_integer("OMPI_COMM_WORLD_SIZE").value_or(1);
}

Timeline& Timeline::instance() {
  // LibTorch's registries call back with no context, and may do so while the process exits.
  static auto* const timeline = new Timeline;
  return *timeline;
}

void Timeline::touch(std::span<const std::byte> memory) const {
  for (const Work& work : collectives_) {
    if (memory.data() < work.memory.data() + work.memory.size() &&
        work.memory.data() < memory.data() + memory.size()) {
      violation("the compute stream uses memory that a collective it has not waited for is using");
    }
  }
}

void Timeline::note_compute() {
  ++compute_time_;
  if (!collectives_.empty()) ++counts.ops_beside_collectives;
}

void Timeline::queue_download(std::function<void()> copy) {
  downloads_.push_back({compute_time_, {}, std::move(copy)});
}

void Timeline::queue_collective(std::int64_t stream, std::span<const std::byte> memory,
                                std::function<void()> run) {
  if (stream == kComputeStream) violation("a collective is on the compute stream");
  if (launch_pending) violation("NCCL is called while its last call is in progress");
  if (other_waited_for_ != compute_time_)
    violation("a collective does not wait for the compute work before it");
  collectives_.push_back({++counts.collectives, memory, std::move(run)});
  launch_pending = true;
}

Timeline::Event Timeline::record(std::int64_t stream) const {
  if (stream == kComputeStream) return {stream, compute_time_};
  if (launch_pending) violation("an event is recorded before NCCL has queued its kernel");
  return {stream, counts.collectives};
}

void Timeline::block(Event event, std::int64_t stream) {
  if (event.stream == stream) return;
  if (stream == kComputeStream) {
    run_until(collectives_, event.time);
  } else {
    other_waited_for_ = event.time;
  }
}

void Timeline::query(Event event) {
  if (event.stream != kComputeStream) {
    run_until(collectives_, event.time);
    return;
  }
  // A few uploads for the next step are not enough to keep a device busy.
  constexpr std::int64_t kEnoughWork = 50;
  if (compute_time_ - event.time < kEnoughWork) ++counts.idle_waits;
  run_until(downloads_, event.time);
}

void Timeline::run_until(std::deque<Work>& queue, std::int64_t time) {
  while (!queue.empty() && queue.front().time <= time) {
    const Work work = std::move(queue.front());
    queue.pop_front();
    work.run();
  }
}

}  // namespace lockstep::stand_in

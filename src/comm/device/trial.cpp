#include <ATen/ops/full.h>

#include "deadline.h"
#include "lockstep/comm/collectives.h"
#include "lockstep/comm/marker.h"

namespace lockstep {

double time_all_reduce(World& world, Collectives& collectives, c10::Device device,
                       std::int64_t floats, std::chrono::duration<double> patience) {
  const at::Tensor values =
      at::full({floats}, world.rank() + 1, at::device(device).dtype(at::kFloat));
  world.barrier();
  const Marker start(device);
  collectives.all_reduce(values);
  collectives.join();
  const Marker end(device);
  wait_with_timeout(world, patience, "the trial all-reduce", [&] {
    collectives.check();
    return end.reached();
  });
  const int expected = world.size() * (world.size() + 1) / 2;
  if (!values.eq(expected).all().item<bool>()) throw Error("the trial all-reduce gave a wrong sum");
  return end.seconds_since(start);
}

}  // namespace lockstep

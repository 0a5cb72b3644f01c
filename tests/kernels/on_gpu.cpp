#include "kernel_fixture.h"
#include "support/first_gpu.h"

namespace lockstep::testing {

std::optional<at::Device> open_kernel_device(at::ScalarType dtype, bool reversed) {
  const OpsTarget target = test_target(dtype);
  if (reversed || target.device.is_cpu() || lacks_type(target)) return std::nullopt;
  return target.device;
}

}  // namespace lockstep::testing

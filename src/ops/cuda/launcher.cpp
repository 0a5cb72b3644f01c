#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>

#include "../gpu/launch.h"

namespace lockstep::gpu {

void launch_on_cuda(const kernels::Call& call, std::span<const at::Tensor> /*operands*/) {
  kernels::Stream stream = c10::cuda::getCurrentCUDAStream().stream();
  std::visit([&](const auto& arguments) { kernels::launch(arguments, stream); }, call);
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}

}  // namespace lockstep::gpu

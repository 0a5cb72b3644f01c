#include "lockstep/ops/ops.h"

#include <ATen/ops/empty.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>

#include "kernels.h"

namespace lockstep::cuda {
namespace {

Buffer buffer_of(const at::Tensor& tensor) {
  TORCH_CHECK(tensor.is_contiguous(), "the kernels take contiguous tensors");
  if (tensor.scalar_type() == at::kHalf) return {tensor.data_ptr(), Element::kHalf};
  if (tensor.scalar_type() == at::kBFloat16) return {tensor.data_ptr(), Element::kBFloat16};
  return {tensor.data_ptr<float>(), Element::kFloat};
}

float* floats_or_null(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.data_ptr<float>() : nullptr;
}

template <class Arguments>
void run(const Arguments& arguments) {
  launch(arguments, c10::cuda::getCurrentCUDAStream());
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}

}  // namespace

at::Tensor dropout(const at::Tensor& x, const DropoutMask& mask, const at::Tensor& residual,
                   at::ScalarType dtype) {
  const at::Tensor input = x.contiguous();
  const at::Tensor added = residual.defined() ? residual.contiguous() : residual;
  at::Tensor output = at::empty(x.sizes(), x.options().dtype(dtype));
  run(DropoutArguments{buffer_of(input), buffer_of(output), floats_or_null(added),
                       mask.row_keys.const_data_ptr<std::int32_t>(), mask.site,
                       arithmetic::drop_rate(mask.rate), static_cast<int>(x.size(0)),
                       static_cast<int>(x.size(1))});
  return output;
}

at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& targets, std::int64_t classes,
                         const at::Tensor& gradient_scale) {
  at::Tensor losses = at::empty({logits.size(0)}, logits.options().dtype(at::kFloat));
  run(CrossEntropyArguments{buffer_of(logits), targets.const_data_ptr<std::int64_t>(),
                            floats_or_null(gradient_scale), losses.data_ptr<float>(),
                            static_cast<int>(logits.size(0)), static_cast<int>(logits.size(1)),
                            static_cast<int>(classes)});
  return losses;
}

void adamw_8bit(const QuantizedAdamTensors& tensors, const AdamStep& step,
                std::uint32_t rounding_key) {
  run(AdamW8bitArguments{
      tensors.values.data_ptr<float>(), tensors.gradients.data_ptr<float>(),
      tensors.first.data_ptr<std::uint8_t>(), tensors.second.data_ptr<std::uint8_t>(),
      tensors.first_scales.data_ptr<float>(), tensors.second_scales.data_ptr<float>(),
      step.count.data_ptr<float>(), step.divisor.data_ptr<float>(), step.skip.data_ptr<float>(),
      step.rates, rounding_key, static_cast<int>(tensors.first_scales.numel())});
}

}  // namespace lockstep::cuda

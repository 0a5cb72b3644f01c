#include "launch.h"

#include <ATen/record_function.h>

#include <algorithm>
#include <map>

#include "lockstep/base/rounding.h"
#include "lockstep/ops/transfer.h"

namespace lockstep::gpu {
namespace {

std::map<c10::DeviceType, Launcher*>& launchers() {
  static std::map<c10::DeviceType, Launcher*> by_device = {
#ifdef LOCKSTEP_CUDA
      {c10::DeviceType::CUDA, launch_on_cuda}
#endif
  };
  return by_device;
}

}  // namespace

void set_launcher(c10::DeviceType device, Launcher* launcher) { launchers()[device] = launcher; }

bool has_launcher(c10::DeviceType device) { return launchers().contains(device); }

kernels::Element element_of(at::ScalarType dtype) {
  if (dtype == at::kHalf) return kernels::Element::kHalf;
  if (dtype == at::kBFloat16) return kernels::Element::kBFloat16;
  TORCH_CHECK(dtype == at::kFloat, "no kernel takes ", dtype);
  return kernels::Element::kFloat;
}

void* Launch::use(const at::Tensor& tensor, at::ScalarType dtype) {
  TORCH_CHECK(tensor.scalar_type() == dtype, "a kernel needs ", dtype, ", and was given ",
              tensor.scalar_type());
  TORCH_CHECK(operands_.empty() || tensor.device() == operands_[0].device(),
              "a kernel's operands are on different devices");
  operands_.push_back(tensor);
  return tensor.data_ptr();
}

void* Launch::pointer(const at::Tensor& tensor, at::ScalarType dtype) {
  if (!tensor.defined()) return nullptr;
  TORCH_CHECK(tensor.is_contiguous(), "a kernel needs a contiguous tensor");
  return use(tensor, dtype);
}

kernels::Matrix Launch::matrix(const at::Tensor& tensor, at::ScalarType dtype) {
  if (!tensor.defined()) return {};
  std::int64_t dense = 1;
  for (std::int64_t i = tensor.dim() - 1; i > 0; dense *= tensor.size(i--))
    TORCH_CHECK(tensor.size(i) == 1 || tensor.stride(i) == dense, "a kernel needs dense rows");
  return {use(tensor, dtype), tensor.stride(0)};
}

kernels::Rope::Heads Launch::heads(const at::Tensor& tensor, at::ScalarType dtype) {
  TORCH_CHECK(tensor.dim() == 3 && tensor.stride(2) == 1, "a kernel needs dense heads");
  return {use(tensor, dtype), tensor.stride(0), static_cast<int>(tensor.stride(1))};
}

kernels::Mask Launch::mask(const DropoutMask& mask) {
  if (mask.rate == 0) return {};
  return {pointer<std::int32_t>(mask.row_keys), mask.site, arithmetic::drop_rate(mask.rate)};
}

const void* Launch::upload_table(std::span<const std::byte> bytes, at::Device device) {
  return use(upload_bytes(bytes, at::kByte, device), at::kByte);
}

void Launch::run(const char* name, const kernels::Call& call) const {
  RECORD_FUNCTION(name, std::vector<c10::IValue>(operands_.begin(), operands_.end()));
  const c10::DeviceType device = operands_.at(0).device().type();
  TORCH_CHECK(has_launcher(device), "this build has no kernels for the device ", device);
  launchers()[device](call, operands_);
}

ColumnSums ColumnSums::of_tiles(std::int64_t rows) {
  // A block's eight warps each take a row, so this many blocks keep a large GPU busy.
  constexpr std::int64_t kMostRowBlocks = 128;
  return ColumnSums(std::min(divide_up(rows, 8), kMostRowBlocks));
}

float* ColumnSums::partials(Launch& launch, const GradientSlot& slot, std::int64_t folds) {
  if (!slot.wanted()) return nullptr;
  TORCH_CHECK(jobs_.job_count < kernels::SumPartials::kMostJobs);
  const at::Tensor room = slot.sum.new_empty({partial_rows_, folds * slot.sum.numel()});
  jobs_.jobs[jobs_.job_count++] = {.partials = launch_.pointer<float>(room),
                                   .stride = room.size(1),
                                   .sum = launch_.pointer<float>(slot.sum),
                                   .rows = partial_rows_,
                                   .folds = static_cast<int>(folds),
                                   .columns = size_of(slot.sum, 0),
                                   .accumulate = slot.accumulate};
  return launch.pointer<float>(room);
}

void ColumnSums::finish() const {
  if (jobs_.job_count > 0) launch_.run("lockstep::sum_partials", jobs_);
}

void add_chunks(std::vector<kernels::Chunk>& chunks, std::size_t tensor, std::int64_t count) {
  for (std::int32_t i = 0; i < count; ++i) chunks.push_back({static_cast<std::int32_t>(tensor), i});
}

}  // namespace lockstep::gpu

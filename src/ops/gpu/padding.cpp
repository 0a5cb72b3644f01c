#include "padding.h"

#include "launch.h"
#include "lockstep/base/rounding.h"

namespace lockstep::gpu {
namespace {

bool needs_padding(const SequenceRows& rows) {
  const Sequences& sequences = *rows.sequences;
  return sequences.count() * sequences.longest != sequences.offsets.back();
}

class Copies {
 public:
  Copies(const SequenceRows& first, bool unpad)
      : dtype_(first.tensor.scalar_type()),
        arguments_{.element = element_of(dtype_),
                   .sequences = static_cast<int>(first.sequences->count()),
                   .unpad = unpad} {}

  void add(const at::Tensor& packed, const at::Tensor& padded, const Sequences& sequences) {
    TORCH_CHECK(arguments_.job_count < kernels::PadRows::kMostJobs);
    arguments_.jobs[arguments_.job_count++] = {
        launch_.matrix(packed, dtype_), launch_.pointer(padded, dtype_),
        launch_.pointer<std::int32_t>(sequences.device_offsets), size_of(padded, 1),
        size_of(packed, 1) * size_of(packed, 2)};
  }
  void add_bias(const at::Tensor& bias) {
    arguments_.bias = launch_.pointer(bias, dtype_);
    arguments_.bias_columns = size_of(bias, 1);
  }
  void run() const {
    if (arguments_.job_count > 0) launch_.run("lockstep::pad_rows", arguments_);
  }

 private:
  at::ScalarType dtype_;
  Launch launch_;
  kernels::PadRows arguments_;
};

}  // namespace

PaddedBatch pad(const std::vector<SequenceRows>& inputs, bool with_bias) {
  Copies copies(inputs[0], /*unpad=*/false);
  PaddedBatch batch;
  for (const SequenceRows& input : inputs) {
    const auto& [x, sequences] = input;
    if (!needs_padding(input)) {
      batch.tensors.push_back(x.unflatten(0, {sequences->count(), sequences->longest}));
      continue;
    }
    batch.tensors.push_back(
        x.new_empty({sequences->count(), sequences->longest, x.size(1), x.size(2)}));
    // GPT-NeoX interleaves the heads of q, k and v.
    copies.add(x.stride(1) == x.size(2) ? x : x.contiguous(), batch.tensors.back(), *sequences);
  }
  if (with_bias && needs_padding(inputs[0])) {
    const Sequences& first = *inputs[0].sequences;
    const at::Tensor bias = inputs[0].tensor.new_empty(
        {first.count(), divide_up(first.longest, kBiasAlignment) * kBiasAlignment});
    copies.add_bias(bias);
    batch.bias = bias.narrow(1, 0, first.longest);
  }
  copies.run();
  return batch;
}

std::vector<at::Tensor> unpad(const std::vector<SequenceRows>& padded) {
  Copies copies(padded[0], /*unpad=*/true);
  std::vector<at::Tensor> results;
  for (const SequenceRows& input : padded) {
    const auto& [x, sequences] = input;
    if (!needs_padding(input)) {
      results.push_back(x.flatten(0, 1));
      continue;
    }
    results.push_back(x.new_empty({sequences->offsets.back(), x.size(2), x.size(3)}));
    copies.add(results.back(), x.contiguous(), *sequences);
  }
  copies.run();
  return results;
}

}  // namespace lockstep::gpu

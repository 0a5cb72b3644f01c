#include <ATen/ops/stack.h>

#include "lockstep/ops/detail/chunks.h"
#include "lockstep/ops/ops.h"

namespace lockstep {

at::Tensor sum_of_squares(const at::Tensor& values) {
  // One long fp32 sum would lose the small terms.
  std::vector<at::Tensor> sums;
  for (const at::Tensor& chunk : values.split(chunk_elements(values.device())))
    sums.push_back(chunk.dot(chunk));
  return sums.size() == 1 ? sums[0] : at::stack(sums).sum();
}

std::function<at::Tensor()> composed::squared_norm(const Ops& /*ops*/,
                                                   const std::vector<at::Tensor>& tensors) {
  return [tensors] {
    std::vector<at::Tensor> sums;
    sums.reserve(tensors.size());
    for (const at::Tensor& tensor : tensors) sums.push_back(sum_of_squares(tensor));
    return at::stack(sums).sum();
  };
}

}  // namespace lockstep

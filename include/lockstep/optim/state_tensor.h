#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <string>
#include <vector>

#include "lockstep/hub/weights.h"
#include "lockstep/optim/sharding.h"

namespace lockstep {

/// A full tensor as a checkpoint stores it, and the ranks that hold its shards during training.
struct StateTensor {
  struct Part {
    int rank = kEveryRank;
    std::int64_t elements = 0;
    /// A flat view; undefined on the ranks that do not hold it.
    at::Tensor data;
    /// In place of `data`, for a part that exists only while it is saved.
    std::function<at::Tensor()> compute;
  };

  TensorInfo info;
  std::vector<Part> parts;
};

/// For a contiguous fp32 tensor that every rank holds.
inline StateTensor replicated(std::string name, const at::Tensor& tensor) {
  return {{std::move(name), Dtype::kF32, tensor.sizes().vec()},
          {{kEveryRank, tensor.numel(), tensor.view(-1)}}};
}

}  // namespace lockstep

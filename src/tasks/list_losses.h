#pragma once

#include <ATen/core/Tensor.h>

#include "lockstep/job/job.h"

// The ranking losses of sentence-transformers, with its defaults.

namespace lockstep {

/// Each is [queries, the longest list]. Scores and labels are 0 where `real` is false.
struct PaddedLists {
  at::Tensor scores, labels, real;
};

struct ListLosses {
  /// Of all the loss's terms. The data knows how many there are.
  at::Tensor sum;
  /// With respect to the scores.
  at::Tensor gradient;
};

ListLosses list_losses(PairLoss loss, const PaddedLists& lists);

}  // namespace lockstep

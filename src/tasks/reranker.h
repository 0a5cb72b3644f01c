#pragma once

#include "lockstep/tasks/task.h"

namespace lockstep {

/// A cross-encoder whose examples are lists: the pairs of a query with each of its documents.
std::unique_ptr<Task> make_reranker(const Job& job, PairLoss loss, ModelSource& source,
                                    Purpose purpose);

}  // namespace lockstep

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "store_dataset.h"

namespace lockstep::data {

/// The training examples to hold out for validation, ascending. None when the job wants no split,
/// or, with a warning, when the data is too small for one.
std::vector<std::int64_t> choose_held_out(const Examples& examples, const Job& job,
                                          std::vector<std::string>& warnings);

}  // namespace lockstep::data

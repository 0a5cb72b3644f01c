#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "../store/store_dataset.h"

namespace lockstep::data {

struct SplitSettings {
  /// Unset: 5, but at most 5,000 examples.
  std::optional<double> percentage;
  bool shuffle = true;
  std::uint64_t seed = 0;
  /// Holds out whole groups, from all sources that have them.
  bool by_group = false;
};

/// For each source, the training examples to hold out for validation, ascending. None for a
/// percentage of 0, or, with a warning, when a source is too small to split.
std::vector<std::vector<std::int64_t>> choose_held_out(std::span<const Examples> sources,
                                                       const SplitSettings& settings,
                                                       std::vector<std::string>& warnings);

}  // namespace lockstep::data

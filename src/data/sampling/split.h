#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "../store/store_dataset.h"

namespace lockstep::data {

struct SplitSettings {
  /// Unset: 5, but at most 5,000 examples.
  std::optional<double> percentage;
  bool shuffle = true;
  std::uint64_t seed = 0;
  /// Holds out whole groups.
  bool by_group = false;
  /// How many sources share the default's 5,000.
  std::int64_t sources = 1;
};

/// The training examples to hold out for validation, ascending. None for a percentage of 0, or,
/// with a warning, when the data is too small to split.
std::vector<std::int64_t> choose_held_out(const Examples& examples, const SplitSettings& settings,
                                          std::vector<std::string>& warnings);

}  // namespace lockstep::data

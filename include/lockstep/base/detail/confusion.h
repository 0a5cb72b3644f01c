#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace lockstep {

/// A classifier's confusion matrix.
struct Confusion {
  std::vector<std::string> classes;
  /// For each actual class, how often it was taken for each class. Counts of 0 are left out.
  std::vector<std::map<std::size_t, std::int64_t>> counts;
  /// What it was counted on, such as "test".
  std::string data;
};

}  // namespace lockstep

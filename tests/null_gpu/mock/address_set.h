#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>

namespace null_gpu {

/// Ranges of addresses. Neighbours merge, as a tensor may span many pages of a segment.
class AddressSet {
 public:
  [[nodiscard]] bool contains(std::uintptr_t first, std::size_t bytes) const {
    const auto after = ends_.upper_bound(first);
    if (after == ends_.begin()) return false;
    const std::uintptr_t end = std::prev(after)->second;
    return first < end && bytes <= end - first;
  }

  [[nodiscard]] bool overlaps(std::uintptr_t first, std::size_t bytes) const {
    const auto after = ends_.lower_bound(first + bytes);
    return after != ends_.begin() && std::prev(after)->second > first;
  }

  /// The range must not overlap the set.
  void insert(std::uintptr_t first, std::size_t bytes) {
    std::uintptr_t end = first + bytes;
    if (const auto next = ends_.extract(end)) end = next.mapped();
    const auto after = ends_.upper_bound(first);
    const bool joins = after != ends_.begin() && std::prev(after)->second == first;
    ends_[joins ? std::prev(after)->first : first] = end;
  }

  /// The set must contain the range.
  void erase(std::uintptr_t first, std::size_t bytes) {
    const auto whole = ends_.extract(std::prev(ends_.upper_bound(first)));
    if (whole.key() < first) ends_[whole.key()] = first;
    if (first + bytes < whole.mapped()) ends_[first + bytes] = whole.mapped();
  }

 private:
  std::map<std::uintptr_t, std::uintptr_t> ends_;
};

}  // namespace null_gpu

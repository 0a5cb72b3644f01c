#include "suggestion.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "lockstep/base/strings.h"

namespace lockstep {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::optional<std::string_view> nearest(std::string_view text,
                                        std::span<const std::string_view> candidates) {
  const std::string word = ascii_lower(text);
  std::optional<std::string_view> best;
  std::size_t limit = std::max<std::size_t>(1, (word.size() + 1) / 3) + 1;
  for (const std::string_view candidate : candidates) {
    if (word.size() >= candidate.size() + limit) continue;  // Too long to be near.
    if (const std::size_t distance = edit_distance(word, candidate); distance < limit) {
      best = candidate;
      limit = distance;
    }
  }
  if ((best && limit <= 2) || word.size() < 4) return best;
  // A shortened name, such as `epochs` or `batch_size`.
  const auto longer = std::ranges::find_if(candidates, [&](std::string_view candidate) {
    return candidate.find(word) != std::string_view::npos;
  });
  return longer == candidates.end() ? best : *longer;
}

}  // namespace lockstep

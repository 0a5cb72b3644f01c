#include "split.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "permutation.h"

namespace lockstep::data {
namespace {

constexpr double kDefaultPercentage = 5;
constexpr std::int64_t kDefaultMost = 5000;
/// Keeps the split's key apart from others that come from the same seed.
constexpr std::uint64_t kSplitStream = 0x73706c6974;

/// The order in which rows or groups are held out: shuffled, or from the last backwards.
auto holding_order(std::int64_t size, bool shuffle, const SplitSettings& settings) {
  return [size, shuffle, order = Permutation(size, mix(settings.seed, kSplitStream))](
             std::int64_t turn) { return shuffle ? order(turn) : size - 1 - turn; };
}

std::int64_t wanted_count(std::int64_t size, const SplitSettings& settings) {
  const std::optional<double> percentage = settings.percentage;
  const std::int64_t count =
      std::llround(static_cast<double>(size) * percentage.value_or(kDefaultPercentage) / 100);
  return std::max<std::int64_t>(
      1, percentage ? count : std::min(count, kDefaultMost / settings.sources));
}

std::vector<std::int64_t> hold_out_rows(const Examples& examples, const SplitSettings& settings) {
  const std::int64_t size = examples.size();
  // Blocks next to each other are about the same thing, so a shuffled split would leak.
  const auto order = holding_order(size, settings.shuffle && !examples.are_blocks(), settings);
  std::vector<std::int64_t> held(std::min(wanted_count(size, settings), size - 1));
  for (std::int64_t turn = 0; turn < std::ssize(held); ++turn) held[turn] = order(turn);
  std::ranges::sort(held);
  return held;
}

std::vector<std::int64_t> hold_out_groups(const Examples& examples, const SplitSettings& settings) {
  std::unordered_map<std::uint64_t, std::int64_t> sizes;
  std::vector<std::uint64_t> groups;
  for (std::int64_t i = examples.size() - 1; i >= 0; --i) {
    const std::uint64_t group = examples.at(i).group;
    if (sizes[group]++ == 0) groups.push_back(group);
  }
  std::ranges::reverse(groups);  // Now in the order of their last rows.

  const auto order = holding_order(std::ssize(groups), settings.shuffle, settings);
  std::unordered_set<std::uint64_t> chosen;
  std::int64_t missing = wanted_count(examples.size(), settings);
  for (std::int64_t turn = 0; missing > 0 && turn + 1 < std::ssize(groups); ++turn) {
    const std::uint64_t group = groups[order(turn)];
    chosen.insert(group);
    missing -= sizes[group];
  }
  std::vector<std::int64_t> held;
  for (std::int64_t i = 0; i < examples.size(); ++i) {
    if (chosen.contains(examples.at(i).group)) held.push_back(i);
  }
  return held;
}

}  // namespace

std::vector<std::int64_t> choose_held_out(const Examples& examples, const SplitSettings& settings,
                                          std::vector<std::string>& warnings) {
  if (settings.percentage.value_or(kDefaultPercentage) <= 0) return {};
  const bool grouped = settings.by_group;
  auto held = grouped ? hold_out_groups(examples, settings) : hold_out_rows(examples, settings);
  if (held.empty()) {
    warnings.push_back(
        fmt::format("{}train_file has a single {}, so nothing{} is held out for validation",
                    settings.sources > 1 ? "a source in " : "", grouped ? "group" : "example",
                    settings.sources > 1 ? " of it" : ""));
  }
  return held;
}

}  // namespace lockstep::data

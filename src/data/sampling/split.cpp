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

std::int64_t wanted_count(std::int64_t size, std::int64_t sources, const SplitSettings& settings) {
  const std::optional<double> percentage = settings.percentage;
  const std::int64_t count =
      std::llround(static_cast<double>(size) * percentage.value_or(kDefaultPercentage) / 100);
  return std::max<std::int64_t>(1, percentage ? count : std::min(count, kDefaultMost / sources));
}

std::vector<std::int64_t> hold_out_rows(const Examples& examples, std::int64_t wanted,
                                        const SplitSettings& settings) {
  const std::int64_t size = examples.size();
  // Blocks next to each other are about the same thing, so a shuffled split would leak.
  const auto order = holding_order(size, settings.shuffle && !examples.are_blocks(), settings);
  std::vector<std::int64_t> held(std::min(wanted, size - 1));
  for (std::int64_t turn = 0; turn < std::ssize(held); ++turn) held[turn] = order(turn);
  std::ranges::sort(held);
  return held;
}

using Groups = std::unordered_set<std::uint64_t>;

/// Adds to `chosen` until it covers that many of these examples.
void choose_groups(const Examples& examples, std::int64_t missing, const SplitSettings& settings,
                   Groups& chosen) {
  std::unordered_map<std::uint64_t, std::int64_t> sizes;
  std::vector<std::uint64_t> groups;
  for (std::int64_t i = examples.size() - 1; i >= 0; --i) {
    const std::uint64_t group = examples.at(i).group;
    if (sizes[group]++ == 0) groups.push_back(group);
  }
  std::ranges::reverse(groups);  // Now in the order of their last rows.

  const auto order = holding_order(std::ssize(groups), settings.shuffle, settings);
  for (const std::uint64_t group : groups) missing -= chosen.contains(group) ? sizes[group] : 0;
  for (std::int64_t turn = 0; missing > 0 && turn + 1 < std::ssize(groups); ++turn) {
    const std::uint64_t group = groups[order(turn)];
    if (chosen.insert(group).second) missing -= sizes[group];
  }
}

std::vector<std::int64_t> examples_in(const Groups& chosen, const Examples& examples) {
  std::vector<std::int64_t> held;
  for (std::int64_t i = 0; i < examples.size(); ++i) {
    if (chosen.contains(examples.at(i).group)) held.push_back(i);
  }
  return held;
}

}  // namespace

std::vector<std::vector<std::int64_t>> choose_held_out(std::span<const Examples> sources,
                                                       const SplitSettings& settings,
                                                       std::vector<std::string>& warnings) {
  std::vector<std::vector<std::int64_t>> held(sources.size());
  if (settings.percentage.value_or(kDefaultPercentage) <= 0) return held;
  Groups groups;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const std::int64_t wanted = wanted_count(sources[i].size(), std::ssize(sources), settings);
    if (settings.by_group) {
      choose_groups(sources[i], wanted, settings, groups);
    } else {
      held[i] = hold_out_rows(sources[i], wanted, settings);
    }
  }
  for (std::size_t i = 0; i < sources.size() && settings.by_group; ++i)
    held[i] = examples_in(groups, sources[i]);
  if (std::ranges::any_of(held, &std::vector<std::int64_t>::empty)) {
    const bool several = sources.size() > 1;
    warnings.push_back(
        fmt::format("{}train_file has a single {}, so nothing{} is held out for validation",
                    several ? "a source in " : "", settings.by_group ? "group" : "example",
                    several ? " of it" : ""));
  }
  return held;
}

}  // namespace lockstep::data

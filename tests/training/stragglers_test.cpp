#include "lockstep/training/stragglers.h"

#include <gtest/gtest.h>

namespace lockstep {
namespace {

/// The ranks reported as stragglers over ten windows that cycle through `pattern`.
std::vector<int> named(const std::vector<std::vector<RankPace>>& pattern) {
  StragglerFinder finder;
  std::vector<int> ranks;
  for (std::size_t window = 0; window < 10; ++window) {
    for (const Straggler& slow : finder.observe(pattern[window % pattern.size()]))
      ranks.push_back(slow.rank);
  }
  return ranks;
}

TEST(Stragglers, NamesASteadilySlowRankOnce) {
  EXPECT_EQ(named({{{1, 100}, {2, 100}, {1.1, 100}}}), std::vector{1});
}

TEST(Stragglers, IgnoresARankThatIsOccasionallySlow) {
  EXPECT_TRUE(named({{{1, 100}, {2, 100}}, {{1, 100}, {1, 100}}}).empty());
}

TEST(Stragglers, IgnoresUnevenWorkloads) {
  EXPECT_TRUE(named({{{1, 100}, {2, 210}}}).empty());
  EXPECT_TRUE(named({{{1, 100}, {0.5, 10}, {0, 0}}}).empty());
}

}  // namespace
}  // namespace lockstep

#include "../../src/comm/liveness.h"

#include <gmock/gmock.h>

namespace lockstep {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;
using ::testing::StartsWith;

/// The verdict of `rank` among four after 600 s, having just heard these statuses and no others.
std::string verdict(int rank, const std::vector<RankStatus>& statuses) {
  Liveness liveness(rank, {"a", "a", "b", "b"});
  for (int from = 0; from < std::ssize(statuses); ++from) liveness.hear(from, statuses[from], 600s);
  return liveness.verdict(TimeLimit(600s), 600s).value_or("alive");
}

constexpr RankStatus kWorking = {.progress = 1};
constexpr RankStatus kWaiting = {.collectives = 8, .waiters = 1};

TEST(Liveness, OneWorkingRankKeepsAllAlive) {
  EXPECT_EQ(verdict(0, {kWaiting, kWaiting, kWorking, kWaiting}), "alive");
}

TEST(Liveness, NamesSilentRanksEvenWhileOthersWork) {
  EXPECT_THAT(verdict(0, {kWorking, kWorking}), StartsWith("rank 2 on b, rank 3 on b stopped"));
}

TEST(Liveness, OtherRanksJudgeOnlyTheSilenceOfRankZero) {
  EXPECT_EQ(verdict(3, {kWaiting}), "alive");
  EXPECT_THAT(verdict(3, {}), StartsWith("rank 0 on a stopped"));
}

TEST(Liveness, BlamesAStandstillOnTheRankThatIsNotWaitingOrIsBehind) {
  EXPECT_THAT(verdict(0, {kWaiting, {.collectives = 8}, {.collectives = 7}, kWaiting}),
              HasSubstr(": rank 2 on b hung"));
  EXPECT_THAT(verdict(0, {kWaiting, {.collectives = 7, .waiters = 1}, kWaiting, kWaiting}),
              HasSubstr("with rank 1 on a behind"));
  EXPECT_THAT(verdict(0, {kWaiting, kWaiting, kWaiting, kWaiting}), HasSubstr("for each other"));
}

TEST(Liveness, LeavesTimeToDieWithinTheTimeout) {
  for (const Seconds timeout : {3s, 30s, 600s}) {
    const TimeLimit limit(timeout);
    EXPECT_GT(limit.patience(0, 512), timeout / 2);
    EXPECT_LT(limit.patience(1, 512), limit.patience(2, 512));
    EXPECT_LT(limit.patience(511, 512) + 2 * limit.grace() + 300ms, timeout);
  }
}

}  // namespace
}  // namespace lockstep

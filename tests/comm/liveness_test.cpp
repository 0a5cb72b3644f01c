#include "../../src/comm/watchdog/liveness.h"

#include <gmock/gmock.h>

namespace lockstep {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;
using ::testing::StartsWith;

/// The failure that `rank`, one of four, reports at 600 s after receiving only these heartbeats.
std::string failure_reason(int rank, const std::vector<RankStatus>& statuses) {
  Liveness liveness(rank, {"a", "a", "b", "b"});
  for (int from = 0; from < std::ssize(statuses); ++from)
    liveness.record_heartbeat(from, statuses[from], 600s);
  return liveness.failure_reason(TimeoutBudget(600s), 600s).value_or("alive");
}

constexpr RankStatus kWorking = {.progress = 1};
constexpr RankStatus kWaiting = {.collectives = 8, .waiters = 1};

TEST(Liveness, OneWorkingRankKeepsAllAlive) {
  EXPECT_EQ(failure_reason(0, {kWaiting, kWaiting, kWorking, kWaiting}), "alive");
}

TEST(Liveness, NamesSilentRanksEvenWhileOthersWork) {
  EXPECT_THAT(failure_reason(0, {kWorking, kWorking}),
              StartsWith("rank 2 on b, rank 3 on b stopped"));
}

TEST(Liveness, OtherRanksWatchOnlyTheHeartbeatOfRankZero) {
  EXPECT_EQ(failure_reason(3, {kWaiting}), "alive");
  EXPECT_THAT(failure_reason(3, {}), StartsWith("rank 0 on a stopped"));
}

TEST(Liveness, BlamesAStallOnTheRankThatIsNotWaitingOrIsBehind) {
  EXPECT_THAT(failure_reason(0, {kWaiting, {.collectives = 8}, {.collectives = 7}, kWaiting}),
              HasSubstr(": rank 2 on b hung"));
  EXPECT_THAT(failure_reason(0, {kWaiting, {.collectives = 7, .waiters = 1}, kWaiting, kWaiting}),
              HasSubstr("with rank 1 on a behind"));
  EXPECT_THAT(failure_reason(0, {kWaiting, kWaiting, kWaiting, kWaiting}),
              HasSubstr("for each other"));
}

TEST(Liveness, LeavesTimeToExitWithinTheTimeout) {
  for (const Seconds timeout : {3s, 30s, 600s}) {
    const TimeoutBudget limit(timeout);
    EXPECT_GT(limit.heartbeat_timeout(0, 512), timeout / 2);
    EXPECT_LT(limit.heartbeat_timeout(1, 512), limit.heartbeat_timeout(2, 512));
    EXPECT_LT(limit.heartbeat_timeout(511, 512) + 2 * limit.grace() + 300ms, timeout);
  }
}

}  // namespace
}  // namespace lockstep

#include "lockstep/data/sampler.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "lockstep/base/hash.h"

namespace lockstep {
namespace {

using ::testing::ElementsAre;
using Indices = std::vector<std::int64_t>;

/// Examples whose lengths repeat a pattern.
class Lengths : public Dataset {
 public:
  Lengths(std::int64_t size, Indices pattern) : size_(size), pattern_(std::move(pattern)) {}

  [[nodiscard]] std::int64_t size() const override { return size_; }
  [[nodiscard]] DatasetTotals totals() const override { return {}; }
  [[nodiscard]] Example at(std::int64_t index) const override {
    const std::int64_t length = pattern_[index % pattern_.size()];
    return {.tokens = std::span(tokens_).first(length),
            .targets = static_cast<std::int32_t>(length - 1)};
  }

 private:
  std::int64_t size_;
  Indices pattern_;
  std::vector<TokenId> tokens_ = std::vector<TokenId>(128);
};

Indices joined(const StepShare& share) {
  Indices all;
  for (const Indices& batch : share.micro_batches)
    all.insert(all.end(), batch.begin(), batch.end());
  return all;
}

Indices sorted(Indices indices) {
  std::ranges::sort(indices);
  return indices;
}

std::int64_t tokens_of(const Dataset& dataset, const Indices& indices) {
  std::int64_t tokens = 0;
  for (const std::int64_t index : indices) tokens += std::ssize(dataset.at(index).tokens);
  return tokens;
}

// Checkpoints rely on these values: a change needs a new kExampleOrderVersion.
TEST(Sampler, OrderIsFixedForASeed) {
  ASSERT_EQ(kExampleOrderVersion, 1);
  const Lengths ten(10, {2});
  const DistributedSampler small(ten, {10, 10, true, 42}, 1);
  EXPECT_THAT(joined(small.share(0, 0)), ElementsAre(4, 3, 8, 5, 0, 1, 9, 2, 6, 7));
  EXPECT_THAT(joined(small.share(1, 0)), ElementsAre(9, 5, 3, 4, 2, 0, 1, 7, 6, 8));
  const Lengths huge(10'000'000'000, {2});
  EXPECT_THAT(joined(DistributedSampler(huge, {3, 3, true, 42}, 1).share(0, 0)),
              ElementsAre(6603008240, 7229710350, 8513705072));
}

TEST(Sampler, EveryExampleIsEquallyLikelyToComeFirst) {
  const Lengths dataset(10, {2});
  Indices counts(10);
  for (std::uint64_t seed = 0; seed < 5000; ++seed) {
    ++counts[joined(DistributedSampler(dataset, {1, 1, true, seed}, 1).share(0, 0)).at(0)];
  }
  // Binomial: a mean of 500 and a standard deviation of 21.
  for (const std::int64_t count : counts) EXPECT_NEAR(count, 500, 85);
}

TEST(Sampler, UnshuffledStepsAreConsecutiveAndTheShortBatchIsAStep) {
  const Lengths dataset(9, {3});
  const DistributedSampler sampler(dataset, {4, 2, false, 0}, 1);
  EXPECT_EQ(sampler.steps_per_epoch(), 3);
  EXPECT_THAT(sorted(joined(sampler.share(1, 0))), ElementsAre(4, 5, 6, 7));
  const StepShare last = sampler.share(5, 0);
  EXPECT_THAT(joined(last), ElementsAre(8));
  EXPECT_EQ(last.epoch, 1);
  EXPECT_EQ(last.examples, 1);
  EXPECT_EQ(last.targets, 2);
}

TEST(Sampler, ARankWithoutExamplesStillKnowsTheDivisor) {
  const Lengths dataset(3, {5});
  const StepShare share = DistributedSampler(dataset, {8, 2, true, 0}, 4).share(0, 3);
  EXPECT_TRUE(share.micro_batches.empty());
  EXPECT_EQ(share.targets, 12);
}

TEST(Sampler, BalancesRanksByTokens) {
  const Lengths dataset(8, {100, 10, 90, 20, 80, 30, 70, 40});
  const DistributedSampler sampler(dataset, {8, 2, false, 0}, 2);
  EXPECT_EQ(tokens_of(dataset, joined(sampler.share(0, 0))), 220);
  EXPECT_EQ(tokens_of(dataset, joined(sampler.share(0, 1))), 220);
}

/// The step's examples on all ranks, sorted, after checking each rank's micro-batches.
Indices gather(const DistributedSampler& sampler, std::int64_t step, int ranks,
               const SamplerSettings& settings) {
  const std::int64_t at_once = ranks * settings.micro_batch_size;
  const std::int64_t accumulation = (settings.global_batch_size + at_once - 1) / at_once;
  Indices all;
  for (int rank = 0; rank < ranks; ++rank) {
    const StepShare share = sampler.share(step, rank);
    EXPECT_LE(std::ssize(share.micro_batches), accumulation);
    for (const Indices& batch : share.micro_batches) {
      EXPECT_FALSE(batch.empty());
      EXPECT_LE(std::ssize(batch), settings.micro_batch_size);
      all.insert(all.end(), batch.begin(), batch.end());
    }
  }
  return sorted(all);
}

TEST(Sampler, StepsHoldTheSameExamplesOnAnyRanksAndAnEpochHoldsEachOnce) {
  std::uint64_t draws = 0;
  const auto draw = [&](int most) { return 1 + static_cast<int>(mix(1, draws++) % most); };
  for (std::uint64_t trial = 0; trial < 300; ++trial) {
    SCOPED_TRACE(trial);
    const Lengths dataset(draw(150), {1 + draw(127), 1 + draw(9), 1 + draw(9), 1 + draw(50), 2});
    const SamplerSettings settings{draw(40), draw(6), true, trial};
    const int ranks = draw(7);
    const DistributedSampler many(dataset, settings, ranks);
    const DistributedSampler one(dataset, {settings.global_batch_size, 99, true, trial}, 1);
    Indices epoch;
    for (std::int64_t step = one.steps_per_epoch(); step < 2 * one.steps_per_epoch(); ++step) {
      const Indices examples = gather(many, step, ranks, settings);
      ASSERT_EQ(examples, sorted(joined(one.share(step, 0))));
      ASSERT_EQ(many.share(step, ranks - 1).tokens, tokens_of(dataset, examples));
      epoch.insert(epoch.end(), examples.begin(), examples.end());
    }
    Indices every(dataset.size());
    std::iota(every.begin(), every.end(), 0);
    ASSERT_EQ(sorted(epoch), every);
  }
}

}  // namespace
}  // namespace lockstep

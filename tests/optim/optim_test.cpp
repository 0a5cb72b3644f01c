#include <ATen/ops/_amp_update_scale.h>
#include <ATen/ops/full.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "lockstep/models/parameters.h"
#include "lockstep/optim/loss_scaler.h"

namespace lockstep {
namespace {

TEST(Sharding, GivesEachElementOneOwnerAndOnePlaceInItsState) {
  for (const int ranks : {2, 3, 5}) {
    const std::int64_t length = kParameterAlignment * ranks * 7;
    std::vector<int> owners(length);
    for (int rank = 0; rank < ranks; ++rank) {
      const Sharding sharding(length, 2000, ranks, rank, true);
      std::vector<int> uses(sharding.state_length());
      for (const Piece& piece : sharding.pieces({0, length})) {
        EXPECT_EQ(piece.extent.begin % kParameterAlignment, 0);
        if (!sharding.owns(piece)) continue;
        EXPECT_TRUE(std::ranges::any_of(sharding.buckets(), [&](Extent bucket) {
          return sharding.own_slice(bucket).begin == piece.extent.begin;
        }));
        for (std::int64_t i = 0; i < piece.extent.count; ++i) {
          ++owners.at(piece.extent.begin + i);
          ++uses.at(piece.state_offset + i);
        }
      }
      EXPECT_EQ(std::ranges::count(uses, 1), uses.size());
    }
    EXPECT_EQ(std::ranges::count(owners, 1), length);
  }
}

TEST(LossScaler, FollowsPyTorchsGradScaler) {
  LossScaler scaler(true, at::kCPU);
  at::Tensor scale = at::full({1}, LossScaler::kInitial, at::kFloat);
  at::Tensor good_steps = at::full({1}, 0, at::kInt);
  for (int step = 0; step < 5000; ++step) {
    const at::Tensor skip =
        at::full({}, step < 3 || step == 700 || step == 4900 ? 1 : 0, at::kFloat);
    scaler.update(skip);
    at::_amp_update_scale_(scale, good_steps, skip, 2, 0.5, LossScaler::kGrowthInterval);
    ASSERT_EQ(scaler.scale().item<float>(), scale.item<float>()) << step;
  }
}

TEST(LossScaler, StopsAtItsLowestScale) {
  LossScaler scaler(true, at::kCPU);
  for (int step = 0; step < 30; ++step) scaler.update(at::full({}, 1, at::kFloat));
  EXPECT_EQ(scaler.scale().item<double>(), LossScaler::kLowest);
}

}  // namespace
}  // namespace lockstep

#include "lockstep/comm/device_choice.h"

#include <gmock/gmock.h>

#include "lockstep/base/error.h"

namespace lockstep {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using Ranks = std::vector<RankSite>;
using Strings = std::vector<std::string>;

/// `ranks` ranks on node a, b or c, whose GPUs are GPU-a0-ff, GPU-a1-ff and so on.
Ranks node(char name, int gpus, int ranks, const Environment::Variables& variables = {}) {
  RankSite site{.host = {name}, .node = name, .environment = Environment(variables)};
  for (int i = 0; i < gpus; ++i) {
    site.inventory.gpus.push_back({i, fmt::format("GPU-{}{}-ff", name, i), "A100", 0, 80});
  }
  return Ranks(ranks, site);
}

Ranks operator+(Ranks first, const Ranks& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Environment::Variables visible_devices(const std::string& list) {
  return {{"CUDA_VISIBLE_DEVICES", list}};
}

/// As in "a0 a1".
std::string chosen(const Strings& devices, const Ranks& ranks) {
  std::string names;
  for (const Gpu& gpu : choose_devices({.devices = devices}, ranks).gpus) {
    names += (names.empty() ? "" : " ") + gpu.uuid.substr(4, 2);
  }
  return names;
}

std::string error_of(const HardwareSettings& settings, const Ranks& ranks) {
  try {
    choose_devices(settings, ranks);
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

TEST(DeviceChoice, GivesEachRankAGpuOfItsNode) {
  EXPECT_EQ(chosen({"auto"}, node('a', 2, 2) + node('b', 3, 3)), "a0 a1 b0 b1 b2");
  EXPECT_EQ(chosen({"cuda"}, node('a', 2, 1) + node('b', 2, 1) + node('a', 2, 1)), "a0 b0 a1");
}

TEST(DeviceChoice, UsesCpusQuietlyWhenAskedOrWithoutGpus) {
  for (const Placement& placement : {choose_devices({}, node('a', 0, 2)),
                                     choose_devices({.devices = {"cpu"}}, node('a', 1, 4))}) {
    EXPECT_THAT(placement.gpus, IsEmpty());
    EXPECT_THAT(placement.warnings, IsEmpty());
  }
}

TEST(DeviceChoice, UsesNvidiaSmiIndicesWithinTheVisibleGpus) {
  EXPECT_EQ(chosen({"3"}, node('a', 4, 1)), "a3");
  EXPECT_EQ(chosen({"3", "1"}, node('a', 4, 2) + node('b', 4, 2)), "a3 a1 b3 b1");
  const Ranks restricted = node('a', 4, 1, visible_devices("3,2"));
  EXPECT_EQ(choose_devices({.devices = {"1"}}, restricted).gpus.at(0).index, 2);
  EXPECT_THAT(error_of({.devices = {"2"}}, restricted),
              AllOf(HasSubstr("CUDA_VISIBLE_DEVICES=3,2"), HasSubstr("GPU 1 (A100, GPU-a2-ff)")));
}

TEST(DeviceChoice, ParsesCudaVisibleDevicesAsCudaDoes) {
  EXPECT_EQ(chosen({"auto"}, node('a', 4, 3, visible_devices("GPU-a2, 0,GPU-a3-ff"))), "a2 a0 a3");
  for (const char* list : {"1,-1,2", "1,7,2", "1,GPU-a,2", "1,,2", "1,1"}) {
    const RankSite site = node('a', 4, 1, visible_devices(list)).front();
    EXPECT_EQ(visible_gpus(site.inventory, site.environment).size(), 1) << list;
  }
}

TEST(DeviceChoice, FindsUuidsOnWhicheverNodeHasThem) {
  const Ranks ranks = node('a', 2, 1) + node('b', 2, 1);
  EXPECT_EQ(chosen({"GPU-b0", "GPU-a1-ff"}, ranks), "a1 b0");
  EXPECT_THAT(error_of({.devices = {"GPU-a1"}}, ranks), HasSubstr("no GPU that rank 1 on b"));
  EXPECT_THAT(error_of({.devices = {"GPU-a1", "GPU-c"}}, ranks), HasSubstr("GPU-c does not name"));
  EXPECT_THAT(error_of({.devices = {"GPU-a1", "1"}}, ranks), HasSubstr("twice"));
}

TEST(DeviceChoice, RefusesSharingAndSaysHowManyRanksFit) {
  EXPECT_THAT(error_of({}, node('a', 2, 3)),
              AllOf(HasSubstr("ranks 0 and 2"), HasSubstr("GPU-a0-ff"), HasSubstr("-np 2,")));
  EXPECT_THAT(error_of({.devices = {"1", "2", "3"}}, node('a', 4, 4)), HasSubstr("-np 3,"));
  EXPECT_THAT(error_of({}, node('a', 4, 1, visible_devices("1")) +
                               node('a', 4, 1, visible_devices("GPU-a1"))),
              HasSubstr("would share"));
  EXPECT_THAT(error_of({}, node('a', 2, 3) + node('b', 2, 1)),
              HasSubstr("mpirun -np 4 --map-by ppr:2:node"));
}

TEST(DeviceChoice, AssignsTheRankWithTheFewestCandidatesFirst) {
  EXPECT_EQ(chosen({"auto"}, node('a', 2, 1) + node('a', 2, 1, visible_devices("0"))), "a1 a0");
}

TEST(DeviceChoice, AcceptsTasksThatEachSeeTheirOwnGpuAsNumberZero) {
  Ranks ranks = node('a', 1, 2, visible_devices("0"));
  ranks[1].inventory.gpus[0].uuid = "GPU-a1-ff";
  EXPECT_EQ(chosen({"auto"}, ranks), "a0 a1");
  EXPECT_EQ(chosen({"0"}, ranks), "a0 a1");
  EXPECT_THAT(choose_devices({}, ranks).advice, HasSubstr("--gpus-per-node"));
  EXPECT_THAT(choose_devices({}, node('a', 2, 2) + node('b', 2, 2)).advice,
              AllOf(Not(HasSubstr("--gpus-per-node")), HasSubstr("NCCL_SOCKET_IFNAME")));
}

TEST(DeviceChoice, NotesTheCommandThatUsesIdleGpus) {
  EXPECT_THAT(choose_devices({}, node('a', 4, 1)).notes, ElementsAre(HasSubstr("mpirun -np 4 ")));
  const Environment::Variables srun = {{"SLURM_STEP_NUM_TASKS", "2"}};
  EXPECT_THAT(choose_devices({}, node('a', 4, 1, srun) + node('b', 4, 1, srun)).notes,
              ElementsAre(HasSubstr("srun --mpi=pmix -n 8 --ntasks-per-node=4")));
  EXPECT_THAT(choose_devices({.devices = {"3"}}, node('a', 4, 1)).notes, IsEmpty());
}

TEST(DeviceChoice, WarnsOfUnusableGpusAndRefusesWhenTheyWereAskedFor) {
  Ranks no_driver = node('b', 0, 1);
  no_driver[0].inventory.obstacle = "the driver is missing";
  const std::vector<std::pair<Ranks, std::string>> cases = {
      {node('a', 0, 1) + no_driver, "on b, the driver is missing"},
      {node('a', 2, 1, visible_devices("")), "CUDA_VISIBLE_DEVICES=\"\""},
      {node('a', 2, 1, visible_devices("-1")), "CUDA_VISIBLE_DEVICES=\"-1\""},
      {node('a', 2, 2) + node('b', 0, 1), "b has no NVIDIA GPU"}};
  for (const auto& [ranks, cause] : cases) {
    EXPECT_EQ(chosen({"auto"}, ranks), "");
    EXPECT_THAT(choose_devices({}, ranks).warnings, ElementsAre(HasSubstr(cause)));
    EXPECT_THAT(error_of({.devices = {"cuda"}}, ranks), HasSubstr(cause));
    EXPECT_THAT(error_of({.devices = {"0"}}, ranks), HasSubstr(cause));
  }
}

TEST(DeviceChoice, UsesAMigInstanceForOneRankOnly) {
  Ranks ranks = node('a', 0, 1, visible_devices("MIG-m1,MIG-m0"));
  ranks[0].inventory.gpus = {{0, "MIG-m0"}, {0, "MIG-m1"}};
  EXPECT_EQ(chosen({"auto"}, ranks), "m1");
  EXPECT_THAT(choose_devices({}, ranks).notes, IsEmpty());
  EXPECT_THAT(error_of({}, ranks + ranks), HasSubstr("MIG instance"));
}

TEST(DeviceChoice, RefusesAPrecisionThatTheDeviceLacksAndNamesOneItHas) {
  Ranks mixed = node('a', 1, 1) + node('b', 1, 1);
  EXPECT_EQ(error_of({.bf16 = true, .tf32 = true}, mixed), "accepted");
  mixed[1].inventory.gpus[0].compute_capability = 75;
  EXPECT_THAT(error_of({.bf16 = true}, mixed), AllOf(HasSubstr("on b is sm75"), HasSubstr("fp16")));
  EXPECT_THAT(error_of({.tf32 = true}, mixed), HasSubstr("tf32 needs sm80"));
  EXPECT_EQ(error_of({.fp16 = true}, mixed), "accepted");

  const Ranks cpus = node('a', 0, 1);
  EXPECT_EQ(error_of({.bf16 = true}, cpus), "accepted");
  EXPECT_EQ(error_of({.fp16 = true}, cpus), "accepted");
  EXPECT_THAT(error_of({.tf32 = true}, cpus), HasSubstr("bf16"));
}

}  // namespace
}  // namespace lockstep

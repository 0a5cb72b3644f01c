#include <gmock/gmock.h>

#include "../../src/comm/mpi/launcher.h"
#include "../../src/comm/placement/binding_options.h"
#include "../../src/comm/placement/cpu_plan.h"
#include "lockstep/base/kernel_files.h"
#include "support/scratch.h"

namespace lockstep {
namespace {

/// Rank 0's `threads` and `node_threads`.
using Threads = std::pair<int, int>;

/// Eight cores, with CPUs n and n + 8 on core n.
NodeCpus eight_cores(std::optional<double> quota = {}) {
  NodeCpus node{.quota = quota};
  for (int cpu = 0; cpu < 16; ++cpu) node.core_of[cpu] = cpu % 8;
  return node;
}

Threads plan(const NodeCpus& node, const std::string& lists,
             const Environment::Variables& variables = {},
             std::optional<std::int64_t> threads = {}) {
  std::vector<CpuSet> bindings;
  for (const std::string& list : split_at(' ', lists)) bindings.push_back(parse_cpu_list(list));
  const CpuShare share = plan_cpu_share(node, bindings, 0, threads, Environment(variables));
  return {share.threads, share.node_threads};
}

TEST(CpuShare, DividesPhysicalCoresAmongTheRanksThatMayUseThem) {
  EXPECT_EQ(plan(eight_cores(), "0-15"), Threads(8, 8));
  EXPECT_EQ(plan(eight_cores(), "0-15 0-15"), Threads(4, 8));
  EXPECT_EQ(plan(eight_cores(), "0-5 0-5 0-5"), Threads(2, 6));
  EXPECT_EQ(plan(eight_cores(), "0-7 8-15"), Threads(4, 8));
  EXPECT_EQ(plan(eight_cores(), "0-3,8-11 4-7,12-15"), Threads(4, 4));
  EXPECT_EQ(plan(eight_cores(), "0-1 0-1 0-1"), Threads(1, 2));
}

TEST(CpuShare, StaysWithinTheQuotaAndTheAllocation) {
  EXPECT_EQ(plan(eight_cores(4.5), "0-15 0-15"), Threads(2, 4));
  EXPECT_EQ(plan(eight_cores(0.5), "0-15"), Threads(1, 1));
  EXPECT_EQ(plan(eight_cores(), "0-15 0-15", {{"SLURM_CPUS_ON_NODE", "6"}}), Threads(3, 6));
}

TEST(CpuShare, PrefersTheThreadsKeyToOmpNumThreads) {
  const Environment::Variables three = {{"OMP_NUM_THREADS", "3,1"}};
  EXPECT_EQ(plan(eight_cores(), "0-15 0-15", three), Threads(3, 6));
  EXPECT_EQ(plan(eight_cores(), "0-15 0-15", three, 6), Threads(6, 8));
  EXPECT_EQ(plan(eight_cores(), "0", {}, 12), Threads(12, 12));
  EXPECT_EQ(plan(eight_cores(), "0-15", {{"OMP_NUM_THREADS", ""}}), Threads(8, 8));
}

TEST(CpuShare, DescribesTheBinding) {
  const std::vector<CpuSet> bindings = {{4}, {0, 1, 2, 5, 8, 9}};
  EXPECT_EQ(plan_cpu_share({}, bindings, 0, {}, {}).binding, "core 4");
  EXPECT_EQ(plan_cpu_share({}, bindings, 1, {}, {}).binding, "cores 0-2,5,8-9");
}

TEST(CpuShare, ReadsHyperthreadsAndTheTightestQuota) {
  const testing::Scratch root;
  root.write("sys/devices/system/cpu/online", "0-2\n");
  root.write("sys/devices/system/cpu/cpu2/topology/thread_siblings_list", "0,2\n");
  EXPECT_EQ(read_node_cpus(root.path()).core_of, (std::map<int, int>{{0, 0}, {1, 1}, {2, 0}}));

  root.write("proc/self/cgroup", "3:cpu,cpuacct:/job\n0::/job/step\n");
  root.write("proc/self/mountinfo",
             "1 0 0:1 / /v1 rw - cgroup cgroup rw,cpu,cpuacct\n"
             "2 0 0:2 / /v2 rw - cgroup2 cgroup2 rw\n");
  root.write("v2/job/step/cpu.max", "max 100000\n");
  root.write("v1/job/cpu.cfs_quota_us", "-1\n");
  root.write("v1/job/cpu.cfs_period_us", "50000\n");
  EXPECT_EQ(read_node_cpus(root.path()).quota, std::nullopt);
  root.write("v2/job/cpu.max", "250000 100000\n");
  EXPECT_EQ(read_node_cpus(root.path()).quota, 2.5);
  root.write("v1/job/cpu.cfs_quota_us", "100000\n");
  EXPECT_EQ(read_node_cpus(root.path()).quota, 2);
}

TEST(CpuShare, TellsTheUsersBindingFromTheDefault) {
  const auto asks = [](const std::string& options) {
    return asks_for_binding(split_at(' ', "mpirun " + options + " ./train job.yaml"), {});
  };
  for (const char* options :
       {"--bind-to core", "-bind-to none", "--bind-to=numa", "--map-by slot:PE=4",
        "--map-by=ppr:1:package", "--cpu-list 0,1", "--rankfile ranks", "-rf ranks",
        "/usr/bin/numactl -N 1", "--prtemca hwloc_default_binding_policy core"}) {
    EXPECT_TRUE(asks(options)) << options;
  }
  for (const char* options : {"-np 2", "--map-by ppr:2:node", "--map-by :OVERSUBSCRIBE", "-x A=b",
                              "--output_dir runs/rf", "--train_file rankfile"}) {
    EXPECT_FALSE(asks(options)) << options;
  }
  const auto variable_asks = [](const std::string& name, const std::string& value) {
    return asks_for_binding({}, Environment(Environment::Variables{{name, value}}));
  };
  EXPECT_TRUE(variable_asks("OMPI_MCA_hwloc_base_binding_policy", "core"));
  EXPECT_TRUE(variable_asks("PRTE_MCA_rmaps_default_mapping_policy", "node:pe=2"));
  EXPECT_FALSE(variable_asks("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"));
}

}  // namespace
}  // namespace lockstep

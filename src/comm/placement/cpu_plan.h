#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lockstep/comm/cpu_share.h"

namespace lockstep {

/// Logical CPUs, as the kernel numbers them.
using CpuSet = std::set<int>;

/// Both use the kernel's notation, as in "0-3,8".
CpuSet parse_cpu_list(const std::string& text);
std::string format_cpu_list(const CpuSet& cpus);

struct NodeCpus {
  /// For each CPU, the lowest one on the same physical core. A CPU that is not listed is its own
  /// core.
  std::map<int, int> core_of;
  /// The cgroup's CPU quota, as a number of CPUs.
  std::optional<double> quota;
};

/// Tests replace `/` with `root`.
NodeCpus read_node_cpus(const std::filesystem::path& root = "/");

/// The share of `local_rank`, given the CPU affinity of each rank on the node. A pure function.
CpuShare plan_cpu_share(const NodeCpus& node, const std::vector<CpuSet>& bindings, int local_rank,
                        std::optional<std::int64_t> threads, const Environment& environment);

}  // namespace lockstep

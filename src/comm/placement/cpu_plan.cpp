#include "cpu_plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <sstream>

#include "lockstep/base/files.h"
#include "lockstep/base/kernel_files.h"

namespace lockstep {
namespace {

std::optional<double> read_quota(const fs::path& cgroup) {
  // cgroup v2 has "150000 100000" or "max 100000"; v1 has two files, and -1 for no limit.
  std::string text = read_kernel_file(cgroup / "cpu.max");
  if (text.empty()) {
    text = read_kernel_file(cgroup / "cpu.cfs_quota_us") + " " +
           read_kernel_file(cgroup / "cpu.cfs_period_us");
  }
  double time = 0;
  double period = 0;
  std::istringstream(text) >> time >> period;
  return time > 0 && period > 0 ? std::optional(time / period) : std::nullopt;
}

/// A second hyperthread adds nothing to a core that is busy with matmuls.
CpuSet physical_cores(const NodeCpus& node, const CpuSet& cpus) {
  CpuSet cores;
  for (const int cpu : cpus) cores.insert(node.core_of.contains(cpu) ? node.core_of.at(cpu) : cpu);
  return cores;
}

/// A core that n ranks may run on counts 1/n for each of them.
double fair_share(const NodeCpus& node, const std::vector<CpuSet>& bindings, const CpuSet& cores) {
  std::map<int, int> users;
  for (const CpuSet& binding : bindings) {
    for (const int core : physical_cores(node, binding)) ++users[core];
  }
  double share = 0;
  for (const int core : cores) share += 1.0 / users[core];
  return share;
}

/// The CPUs that the node's ranks may keep busy together. SLURM need not enforce its allocation.
double node_budget(const NodeCpus& node, const Environment& environment) {
  const auto allocated = environment.get_integer("SLURM_CPUS_ON_NODE").value_or(INT_MAX);
  return std::min(node.quota.value_or(INT_MAX), static_cast<double>(allocated));
}

/// OMP_NUM_THREADS may list a count for each level of nesting; take the first.
std::optional<std::int64_t> openmp_threads(const Environment& environment) {
  const auto count =
      std::strtoll(environment.get("OMP_NUM_THREADS").value_or("").c_str(), nullptr, 10);
  return count > 0 ? std::optional<std::int64_t>(count) : std::nullopt;
}

int whole_threads(double count) {
  constexpr double kRounding = 1e-6;
  return static_cast<int>(std::clamp<double>(count + kRounding, 1, INT_MAX));
}

}  // namespace

CpuSet parse_cpu_list(const std::string& text) {
  CpuSet cpus;
  for (const std::string& range : split_at(',', text)) {
    const auto ends = split_at('-', range);
    const int last = std::stoi(ends.back());
    for (int cpu = std::stoi(ends.front()); cpu <= last; ++cpu) cpus.insert(cpu);
  }
  return cpus;
}

std::string format_cpu_list(const CpuSet& cpus) {
  std::vector<std::string> ranges;
  for (const int first : cpus) {
    if (cpus.contains(first - 1)) continue;
    int last = first;
    while (cpus.contains(last + 1)) ++last;
    ranges.push_back(last > first ? fmt::format("{}-{}", first, last) : std::to_string(first));
  }
  return fmt::format("{}", fmt::join(ranges, ","));
}

NodeCpus read_node_cpus(const fs::path& root) {
  NodeCpus node;
  const fs::path cpus = root / "sys/devices/system/cpu";
  for (const int cpu : parse_cpu_list(read_kernel_file(cpus / "online"))) {
    const auto siblings = cpus / fmt::format("cpu{}/topology/thread_siblings_list", cpu);
    node.core_of[cpu] = static_cast<int>(read_kernel_number(siblings).value_or(cpu));
  }
  for (const fs::path& cgroup : cgroup_folders("cpu", root)) {
    const auto quota = read_quota(cgroup);
    if (quota && (!node.quota || quota < node.quota)) node.quota = quota;
  }
  return node;
}

CpuShare plan_cpu_share(const NodeCpus& node, const std::vector<CpuSet>& bindings, int local_rank,
                        std::optional<std::int64_t> threads, const Environment& environment) {
  const CpuSet& mine = bindings.at(local_rank);
  const CpuSet cores = physical_cores(node, mine);
  const auto ranks = static_cast<double>(bindings.size());
  const double budget = node_budget(node, environment);
  const double usable_cores = std::min(static_cast<double>(cores.size()), budget);

  CpuShare share;
  if (!threads) threads = openmp_threads(environment);
  if (threads) {
    share.threads = whole_threads(static_cast<double>(*threads));
    share.node_threads =
        std::max(share.threads, whole_threads(std::min(share.threads * ranks, usable_cores)));
  } else {
    share.threads = whole_threads(std::min(fair_share(node, bindings, cores), budget / ranks));
    share.node_threads = whole_threads(usable_cores);
  }
  share.binding = (mine.size() == 1 ? "core " : "cores ") + format_cpu_list(mine);
  return share;
}

}  // namespace lockstep

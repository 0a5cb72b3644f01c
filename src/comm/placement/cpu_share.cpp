#include "lockstep/comm/cpu_share.h"

#include <sched.h>

#include <array>

#include "../mpi/launcher.h"
#include "binding_options.h"
#include "cpu_plan.h"
#include "lockstep/base/files.h"
#include "lockstep/comm/world.h"

namespace lockstep {
namespace {

/// Room for the most CPUs that Linux supports.
using CpuMask = std::array<cpu_set_t, 8>;
constexpr int kMaskCpus = sizeof(CpuMask) * 8;

/// The CPU affinity of `process`, or all CPUs if it cannot be read.
CpuMask mask_of(std::optional<pid_t> process) {
  CpuMask mask{};
  if (process && ::sched_getaffinity(*process, sizeof(mask), mask.data()) == 0) return mask;
  for (int cpu = 0; cpu < kMaskCpus; ++cpu) CPU_SET_S(cpu, sizeof(mask), mask.data());
  return mask;
}

CpuSet own_cpus() {
  const CpuMask mask = mask_of(0);
  CpuSet cpus;
  for (int cpu = 0; cpu < kMaskCpus; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof(mask), mask.data())) cpus.insert(cpu);
  }
  return cpus;
}

/// The kernel leaves out the CPUs beyond the cgroup's cpuset. If the call fails, the old affinity
/// stays.
void bind_all_threads(const CpuMask& mask) {
  ::sched_setaffinity(0, sizeof(mask), mask.data());
  std::error_code ignored;
  for (const auto& thread : fs::directory_iterator("/proc/self/task", ignored)) {
    ::sched_setaffinity(std::stoi(thread.path().filename()), sizeof(mask), mask.data());
  }
}

/// Gives the rank the CPUs that mpirun itself has, and so honours a taskset around mpirun. Ranks
/// are not pinned apart: one that tokenizes or evaluates while the others sleep needs their cores.
void undo_default_binding(World& world, const Environment& environment) {
  const auto mpirun = find_mpirun();
  const auto arguments = mpirun ? mpirun->arguments : std::vector<std::string>();
  // Only the ranks on mpirun's own node see its options.
  const bool asked = world.any(asks_for_binding(arguments, environment) ? 1 : 0) != 0;
  if (!started_by_mpirun(environment) || asked) return;
  bind_all_threads(mask_of(mpirun ? std::optional(mpirun->process) : std::nullopt));
}

}  // namespace

CpuShare claim_cpu_share(World& world, std::optional<std::int64_t> threads,
                         const Environment& environment) {
  undo_default_binding(world, environment);
  const std::vector<std::string> lists = world.all_gather(format_cpu_list(own_cpus()));
  std::vector<CpuSet> bindings;
  for (const int rank : world.node_ranks()) bindings.push_back(parse_cpu_list(lists[rank]));
  return plan_cpu_share(read_node_cpus(), bindings, world.local_rank(), threads, environment);
}

}  // namespace lockstep

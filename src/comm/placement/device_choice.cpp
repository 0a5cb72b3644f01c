#include "lockstep/comm/device_choice.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <set>

#include "../mpi/launcher.h"
#include "gpu_names.h"
#include "lockstep/base/error.h"

namespace lockstep {
namespace {

using Ranks = std::vector<RankSite>;

bool has_hardware(const RankSite& site) {
  return !site.inventory.gpus.empty() || !site.inventory.obstacle.empty();
}

/// Why some rank has no usable GPU; nullopt when all have one.
std::optional<std::string> find_gpu_problem(const Ranks& ranks) {
  std::optional<std::string> absence;
  for (const RankSite& site : ranks) {
    if (!has_hardware(site)) {
      if (!absence) absence = site.host + " has no NVIDIA GPU";
    } else if (!site.inventory.obstacle.empty()) {
      return fmt::format("on {}, {}", site.host, site.inventory.obstacle);
    } else if (visible_gpus(site.inventory, site.environment).empty()) {
      return fmt::format("on {}, CUDA_VISIBLE_DEVICES=\"{}\" hides every GPU", site.host,
                         site.environment.get("CUDA_VISIBLE_DEVICES").value_or(""));
    }
  }
  return absence;
}

Placement on_cpus(const HardwareSettings& settings, const std::optional<std::string>& problem) {
  if (settings.tf32) {
    throw InputError(
        "tf32 needs a GPU, and this job runs on CPUs{}. CPUs support fp32 (remove tf32), "
        "bf16 and fp16",
        problem ? " (" + *problem + ")" : "");
  }
  if (!problem) return {};
  return {.warnings = {fmt::format("GPUs are present, but this job runs on CPUs, which is much "
                                   "slower: {}. If that is intended, set devices: cpu",
                                   *problem)}};
}

struct AvailableGpus {
  std::size_t gpus = 0;
  /// The launch command that starts one rank per GPU.
  std::string command;
};

AvailableGpus count_available_gpus(const Candidates& candidates, const Ranks& ranks) {
  std::map<int, std::set<std::string>> by_node;
  std::set<std::string> all;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    for (const Gpu& gpu : candidates[rank]) {
      if (all.insert(gpu.uuid).second) by_node[ranks[rank].node].insert(gpu.uuid);
    }
  }
  const std::size_t per_node = by_node.begin()->second.size();
  const bool even = std::ranges::all_of(
      by_node, [&](const auto& node) { return node.second.size() == per_node; });
  const Environment& environment = ranks.front().environment;
  const bool srun = environment.get("SLURM_STEP_NUM_TASKS") && !started_by_mpirun(environment);
  std::string command =
      fmt::format("{} {}", srun ? "srun --mpi=pmix -n" : "mpirun -np", all.size());
  if (!even) {
    command += " (with as many ranks on each node as it has GPUs)";
  } else if (by_node.size() > 1) {
    command += srun ? fmt::format(" --ntasks-per-node={}", per_node)
                    : fmt::format(" --map-by ppr:{}:node", per_node);
  }
  return {all.size(), command};
}

/// GPUs are identified by UUID: under SLURM, every task may see its own GPU as device 0.
std::vector<Gpu> assign(const Candidates& candidates, const Ranks& ranks) {
  std::vector<std::size_t> order(ranks.size());
  std::iota(order.begin(), order.end(), 0);
  // The ranks with the fewest candidate GPUs pick first.
  std::ranges::stable_sort(order, {}, [&](std::size_t rank) { return candidates[rank].size(); });
  std::vector<Gpu> gpus(ranks.size());
  std::map<std::string, std::size_t> owners;
  for (const std::size_t rank : order) {
    const std::vector<Gpu>& choices = candidates[rank];
    if (choices.empty()) {
      throw InputError("devices names no GPU that rank {} on {} can see", rank, ranks[rank].host);
    }
    const auto free =
        std::ranges::find_if(choices, [&](const Gpu& gpu) { return !owners.contains(gpu.uuid); });
    if (free == choices.end()) {
      throw InputError(
          "ranks {} and {} would share {} on {}, but each rank needs a GPU of its own. Start "
          "with {}, or set devices: cpu",
          owners.at(choices.front().uuid), rank, describe(choices.front()), ranks[rank].host,
          count_available_gpus(candidates, ranks).command);
    }
    owners[free->uuid] = rank;
    gpus[rank] = *free;
  }
  return gpus;
}

bool is_mig_instance(const Gpu& gpu) { return gpu.uuid.starts_with("MIG-"); }

void check_capabilities(const HardwareSettings& settings, const std::vector<Gpu>& gpus,
                        const Ranks& ranks) {
  for (std::size_t rank = 0; rank < gpus.size(); ++rank) {
    const Gpu& gpu = gpus[rank];
    if (is_mig_instance(gpu) && gpus.size() > 1) {
      throw InputError(
          "{} on {} is a MIG instance, which NCCL cannot join to other GPUs. Start "
          "one rank (mpirun -np 1), or use whole GPUs",
          describe(gpu), ranks[rank].host);
    }
    const bool before_ampere = gpu.compute_capability > 0 && gpu.compute_capability < kAmpere;
    if (before_ampere && (settings.bf16 || settings.tf32)) {
      throw InputError("{} needs sm{} or newer, and {} on {} is sm{}. Use fp16 instead",
                       settings.bf16 ? "bf16" : "tf32", kAmpere, describe(gpu), ranks[rank].host,
                       gpu.compute_capability);
    }
  }
}

bool hides_a_neighbours_gpu(const std::vector<Gpu>& gpus, const Ranks& ranks) {
  for (const RankSite& site : ranks) {
    const std::vector<Gpu> visible = visible_gpus(site.inventory, site.environment);
    for (std::size_t other = 0; other < ranks.size(); ++other) {
      if (ranks[other].node == site.node && !contains_gpu(visible, gpus[other])) return true;
    }
  }
  return false;
}

std::string nccl_advice(const std::vector<Gpu>& gpus, const Ranks& ranks) {
  std::string advice = "NCCL_DEBUG=INFO shows what NCCL tried.";
  if (ranks.size() == 1) return advice;
  if (hides_a_neighbours_gpu(gpus, ranks)) {
    advice +=
        " The ranks of a node cannot see each other's GPUs, which can break peer-to-peer copies. "
        "Under SLURM, use --gpus-per-node instead of --gpus-per-task, or add "
        "--gres-flags=allow-task-sharing.";
  }
  if (std::ranges::any_of(ranks, [&](const auto& site) { return site.node != ranks[0].node; })) {
    advice +=
        " Between nodes, set NCCL_SOCKET_IFNAME to the interface that joins them; "
        "NCCL_IB_DISABLE=1 rules out InfiniBand.";
  }
  return advice +
         " NCCL_P2P_DISABLE=1 avoids peer-to-peer copies. A container needs a large /dev/shm.";
}

Placement on_gpus(const HardwareSettings& settings, const Candidates& candidates,
                  const Ranks& ranks) {
  Placement placement{.gpus = assign(candidates, ranks)};
  check_capabilities(settings, placement.gpus, ranks);
  placement.advice = nccl_advice(placement.gpus, ranks);
  const AvailableGpus available = count_available_gpus(candidates, ranks);
  if (available.gpus > ranks.size() && std::ranges::none_of(candidates.front(), is_mig_instance)) {
    placement.notes.push_back(fmt::format("using {} of {} GPUs; {} uses them all", ranks.size(),
                                          available.gpus, available.command));
  }
  return placement;
}

}  // namespace

Placement choose_devices(const HardwareSettings& settings, const Ranks& ranks) {
  const auto is = [&](const char* word) {
    return settings.devices.size() == 1 && settings.devices.front() == word;
  };
  const bool automatic = settings.devices.empty() || is("auto");
  if (is("cpu") || (automatic && std::ranges::none_of(ranks, has_hardware))) {
    return on_cpus(settings, std::nullopt);
  }
  if (const auto problem = find_gpu_problem(ranks)) {
    if (automatic) return on_cpus(settings, problem);
    throw InputError("devices asks for GPUs, but {}. To run on CPUs, set devices: cpu", *problem);
  }
  if (!automatic && !is("cuda")) {
    return on_gpus(settings, find_named_gpus(settings.devices, ranks), ranks);
  }
  Candidates candidates;
  for (const RankSite& site : ranks) {
    candidates.push_back(visible_gpus(site.inventory, site.environment));
  }
  return on_gpus(settings, candidates, ranks);
}

}  // namespace lockstep

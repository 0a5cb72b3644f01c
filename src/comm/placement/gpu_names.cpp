#include "gpu_names.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <set>

#include "lockstep/base/error.h"
#include "lockstep/base/kernel_files.h"
#include "lockstep/base/strings.h"

namespace lockstep {
namespace {

/// By nvidia-smi's index, or by a UUID prefix that matches exactly one GPU.
std::optional<Gpu> find_gpu(const std::vector<Gpu>& gpus, const std::string& name) {
  if (const auto index = parse_exact<int>(name)) {
    const auto found = std::ranges::find(gpus, *index, &Gpu::index);
    return found != gpus.end() ? std::optional(*found) : std::nullopt;
  }
  const auto fits = [&](const Gpu& gpu) { return !name.empty() && gpu.uuid.starts_with(name); };
  if (std::ranges::count_if(gpus, fits) != 1) return std::nullopt;
  return *std::ranges::find_if(gpus, fits);
}

/// The visible GPUs under the indices that `devices` uses for them.
std::vector<Gpu> as_numbered_for_devices(const RankSite& site) {
  std::vector<Gpu> gpus = visible_gpus(site.inventory, site.environment);
  if (site.environment.get("CUDA_VISIBLE_DEVICES")) {
    for (int position = 0; Gpu& gpu : gpus) gpu.index = position++;
  }
  return gpus;
}

[[noreturn]] void reject_gpu_name(const std::string& name, const RankSite& site) {
  std::vector<std::string> choices;
  for (const Gpu& gpu : as_numbered_for_devices(site)) choices.push_back(describe(gpu));
  const auto visible = site.environment.get("CUDA_VISIBLE_DEVICES");
  throw InputError(
      "devices: {} does not name one GPU. {}{} has {}", name,
      visible ? fmt::format("Counting within CUDA_VISIBLE_DEVICES={}, ", *visible) : "", site.host,
      fmt::join(choices, ", "));
}

}  // namespace

std::vector<Gpu> visible_gpus(const Inventory& inventory, const Environment& environment) {
  auto list = environment.get("CUDA_VISIBLE_DEVICES");
  if (!list) return inventory.gpus;
  std::erase(*list, ' ');
  std::vector<Gpu> visible;
  for (const std::string& name : split_at(',', *list)) {
    const auto gpu = find_gpu(inventory.gpus, name);
    if (!gpu) break;  // As CUDA does: an entry such as -1 ends the list.
    if (!contains_gpu(visible, *gpu)) visible.push_back(*gpu);
  }
  return visible;
}

Candidates find_named_gpus(const std::vector<std::string>& devices,
                           const std::vector<RankSite>& ranks) {
  Candidates candidates;
  std::set<std::string> found;
  for (const RankSite& site : ranks) {
    const std::vector<Gpu> numbered = as_numbered_for_devices(site);
    std::vector<Gpu>& named = candidates.emplace_back();
    for (const std::string& name : devices) {
      const auto gpu = find_gpu(numbered, name);
      if (!gpu && parse_exact<int>(name)) reject_gpu_name(name, site);
      if (!gpu) continue;
      if (contains_gpu(named, *gpu)) throw InputError("devices lists {} twice", describe(*gpu));
      named.push_back(*std::ranges::find(site.inventory.gpus, gpu->uuid, &Gpu::uuid));
      found.insert(name);
    }
  }
  for (const std::string& name : devices) {
    if (!found.contains(name)) reject_gpu_name(name, ranks.front());
  }
  return candidates;
}

std::string describe(const Gpu& gpu) {
  return fmt::format("GPU {} ({}, {})", gpu.index, gpu.name, gpu.uuid);
}

bool contains_gpu(const std::vector<Gpu>& gpus, const Gpu& gpu) {
  return std::ranges::count(gpus, gpu.uuid, &Gpu::uuid) > 0;
}

}  // namespace lockstep

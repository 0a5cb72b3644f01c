#include "lockstep/training/rank.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "host_memory.h"
#include "lockstep/base/memory.h"
#include "lockstep/report/format.h"
#include "lockstep/training/detail/weight_layout.h"

namespace lockstep {

Rank::Rank(World& world, Accelerator& accelerator, HardwareSettings settings,
           Environment environment)
    : world_(&world),
      accelerator_(&accelerator),
      settings_(std::move(settings)),
      environment_(std::move(environment)),
      cpu_(claim_cpu_share(world, settings_.threads, environment_)),
      placement_(place_ranks(world, settings_, accelerator.inventory(), environment_)) {
  for (const std::string& warning : placement_.warnings) spdlog::warn(warning);
  for (const std::string& note : placement_.notes) spdlog::info(note);
  at::set_num_threads(cpu_.threads);
  if (gpu() == nullptr) {
    tune_host_memory();
    return;
  }
  device_ = accelerator.open(*gpu());
  if (settings_.bf16_auto && !settings_.fp16) {
    settings_.bf16 = std::ranges::all_of(
        placement_.gpus, [](const Gpu& any) { return any.compute_capability >= kAmpere; });
  }
  at::globalContext().setAllowTF32CuBLAS(settings_.tf32);
  // cuBLAS would add the parts of a long sum, such as one over the vocabulary, in half precision.
  at::globalContext().setAllowBF16ReductionCuBLAS(false);
  at::globalContext().setAllowFP16ReductionCuBLAS(false);
}

const Gpu* Rank::gpu() const {
  return placement_.gpus.empty() ? nullptr : &placement_.gpus[world_->rank()];
}

at::ScalarType Rank::dtype() const { return matmul_dtype(settings_); }

std::string Rank::precision() const {
  if (settings_.bf16) return "bf16 over fp32 weights";
  if (settings_.fp16) return "fp16 over fp32 weights, with dynamic loss scaling";
  return settings_.tf32 ? "fp32, with tf32 matmuls" : "fp32";
}

std::vector<std::string> Rank::describe_ranks() const {
  const Gpu* own = gpu();
  const std::string device =
      own != nullptr ? fmt::format("GPU {} ({}, {})", own->index, own->name, own->uuid) : "cpu";
  return world_->all_gather(fmt::format("{}, {}, {} ({})", world_->host(world_->rank()), device,
                                        format_count(cpu_.threads, "thread"), cpu_.binding));
}

std::int64_t Rank::own_peak_memory_bytes() const {
  return device_.is_cpu() ? peak_resident_bytes() : accelerator_->peak_allocated_bytes();
}

std::int64_t Rank::peak_memory_bytes() const {
  return static_cast<std::int64_t>(
      std::ranges::max(world_->all_gather(static_cast<double>(own_peak_memory_bytes()))));
}

}  // namespace lockstep

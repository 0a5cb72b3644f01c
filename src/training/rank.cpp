#include "lockstep/training/rank.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "host_memory.h"
#include "lockstep/base/error.h"
#include "lockstep/base/memory.h"
#include "lockstep/report/format.h"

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

at::ScalarType Rank::dtype() const {
  if (settings_.bf16) return at::kBFloat16;
  return settings_.fp16 ? at::kHalf : at::kFloat;
}

std::string Rank::precision() const {
  if (settings_.bf16) return "bf16 over fp32 weights";
  if (settings_.fp16) return "fp16 over fp32 weights, with dynamic loss scaling";
  return settings_.tf32 ? "fp32, with tf32 products" : "fp32";
}

void Rank::connect() {
  if (device_.is_cpu()) {
    collectives_ = make_mpi_collectives(*world_);
    return;
  }
  if (world_->size() == 1) {
    collectives_ = make_solo_collectives();
    return;
  }
  // Well inside ddp_timeout, so that the advice is given before the watchdog ends the job.
  const std::chrono::duration<double> patience(std::min(120.0, settings_.ddp_timeout / 2));
  try {
    collectives_ = make_nccl_collectives(*world_, device_, accelerator_->make_nccl(), patience);
    const double seconds = time_all_reduce(*world_, *collectives_, device_, 1 << 20, patience);
    spdlog::info("A trial all-reduce over {} took {:.0f} ms", collectives_->name(), seconds * 1000);
  } catch (const Error& error) {
    // Not thrown on: the communicator has to be aborted, not finalized.
    world_->fail(kExitFailed, fmt::format("the GPUs cannot reach each other: {}. {}", error.what(),
                                          placement_.advice));
  }
}

OpsTarget Rank::target(OpsTarget wanted) const {
  wanted.device = device_;
  wanted.dtype = dtype();
  wanted.compute_capability = gpu() != nullptr ? gpu()->compute_capability : 0;
  return wanted;
}

std::vector<OpCheck> Rank::check_ops_everywhere(const OpsTarget& target) const {
  // tf32 rounds both sides of the comparison, each in its own way.
  if (settings_.tf32) at::globalContext().setAllowTF32CuBLAS(false);
  std::vector<OpCheck> checks = check_ops(fast_ops(target), target);
  if (settings_.tf32) at::globalContext().setAllowTF32CuBLAS(true);
  for (OpCheck& check : checks) {
    const std::string failure =
        check.passed ? "" : fmt::format("rank {}: {}", world_->rank(), check.detail);
    for (const std::string& reported : world_->all_gather(failure)) {
      if (reported.empty()) continue;
      check = {check.op, false, reported};
      break;
    }
  }
  return checks;
}

Ops Rank::choose_ops(const OpsTarget& target) const {
  if (settings_.reference_ops) return reference_ops();
  Ops ops = fast_ops(target);
  if (device_.is_cpu() && !settings_.strict_ops) return ops;
  for (const OpCheck& check : check_ops_everywhere(target)) {
    if (check.passed) continue;
    if (settings_.strict_ops) {
      throw Error(
          "the fast {} op failed its check ({}). Without strict_ops, its plain twin is used",
          check.op, check.detail);
    }
    spdlog::warn("the fast {} op failed its check ({}); all ranks use the plain, slower one",
                 check.op, check.detail);
    use_twin(ops, check.op);
  }
  return ops;
}

bool Rank::all_round_alike() const {
  // The order of a sum follows the kind of GPU, or the kind of CPU and the threads.
  const std::string kind = gpu() != nullptr
                               ? gpu()->name
                               : fmt::format("{} {}", world_->host(world_->rank()), cpu_.threads);
  return find_dissenter(*world_, kind).empty();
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

std::string find_dissenter(World& world, const std::string& value) {
  const std::vector<std::string> values = world.all_gather(value);
  for (int rank = 1; rank < world.size(); ++rank) {
    if (values[rank] != values[0]) return fmt::format("rank {} on {}", rank, world.host(rank));
  }
  return "";
}

}  // namespace lockstep

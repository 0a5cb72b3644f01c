#include <ATen/Version.h>
#include <ATen/ops/rand.h>
#include <torch/headeronly/version.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "commands.h"
#include "lockstep/base/error.h"
#include "lockstep/base/hash.h"
#include "lockstep/comm/marker.h"
#include "lockstep/report/format.h"

namespace lockstep {
namespace {

void show(const World& world, std::string_view topic, std::string_view text) {
  print_result(world, fmt::format("  {:<22} {}", topic, text));
}

void show_versions(const World& world, Accelerator& accelerator) {
  print_result(world, "Versions");
  show(world, "Lockstep", fmt::format("{}, {}", LOCKSTEP_VERSION, accelerator.description()));
  show(world, "LibTorch",
       fmt::format("{}, CPU kernels for {}", TORCH_VERSION, at::get_cpu_capability()));
  show(world, "MPI", World::library_version());
  if (const auto nccl = accelerator.make_nccl()) show(world, "NCCL", nccl->version());
}

void show_devices(Rank& rank, const Accelerator& accelerator) {
  World& world = rank.world();
  print_result(world, "Devices on " + world.host(0));
  const Inventory inventory = accelerator.inventory();
  if (!inventory.driver_version.empty()) show(world, "driver", inventory.driver_version);
  for (const Gpu& gpu : inventory.gpus) {
    show(world, fmt::format("GPU {}", gpu.index),
         fmt::format("{}, {}, sm{}, {}", gpu.name, format_bytes(gpu.memory_bytes),
                     gpu.compute_capability, gpu.uuid));
  }
  if (inventory.gpus.empty()) show(world, "GPUs", "none found");
  if (!inventory.obstacle.empty()) show(world, "problem", inventory.obstacle);
  print_result(world, "Ranks");
  const std::vector<std::string> places = rank.describe_ranks();
  for (int i = 0; i < world.size(); ++i) show(world, fmt::format("rank {}", i), places[i]);
}

/// NCCL makes an id without a GPU, so this much of its start-up can be tried anywhere.
void show_nccl_id(World& world, Accelerator& accelerator) {
  const auto nccl = accelerator.make_nccl();
  if (!nccl || world.size() == 1) return;
  const std::string id = share_nccl_id(world, *nccl);
  const std::vector<std::string> received =
      world.all_gather(fmt::format("{} bytes, hash {:016x}", id.size(), hash64(id)));
  for (int i = 0; i < world.size(); ++i)
    show(world, fmt::format("NCCL id on rank {}", i), received[i]);
}

void show_bandwidth(Rank& rank) {
  World& world = rank.world();
  rank.connect();
  if (world.size() == 1) {
    show(world, "all-reduce", "one rank has nothing to exchange; run this under mpirun");
    return;
  }
  constexpr std::int64_t kFloats = std::int64_t{16} * 1024 * 1024;
  constexpr std::int64_t kBytes = kFloats * 4;
  double seconds = INFINITY;
  for (int trial = 0; trial < 3; ++trial) {
    seconds = std::min(seconds, time_all_reduce(world, rank.collectives(), rank.device(), kFloats,
                                                std::chrono::minutes(1)));
  }
  show(world, "all-reduce",
       fmt::format("{} in {:.1f} ms over {}: {}/s", format_bytes(kBytes), seconds * 1000,
                   rank.collectives().name(), format_bytes(std::llround(kBytes / seconds))));
}

/// The ceiling for a step's speed. All ranks run at once, as in a job, and each takes its median.
void show_matmul_rate(Rank& rank) {
  const std::int64_t size = rank.device().is_cpu() ? 2048 : 8192;
  const at::Tensor matrices =
      at::rand({3, size, size}, at::device(rank.device()).dtype(at::kFloat)).to(rank.dtype());
  const Ops ops = fast_ops(rank.target({}));
  World& world = rank.world();
  std::array<double, 5> seconds{};
  for (double& trial : seconds) {
    world.barrier();
    const Marker start(rank.device());
    ops.matmul(matrices[0], matrices[1], matrices[2], {});
    const Marker end(rank.device());
    world.wait_until([&] { return end.reached(); });
    trial = end.seconds_since(start);
  }
  std::ranges::sort(seconds);
  const std::vector<double> rates = world.all_gather(2e-9 * std::pow(size, 3) / seconds[2]);
  show(world, "matrix product",
       fmt::format("{:.1f} GFLOP/s per rank (slowest {:.1f}; {} cubed, {})",
                   std::reduce(rates.begin(), rates.end()) / world.size(), std::ranges::min(rates),
                   size, rank.precision()));
}

/// As for a Llama and as for a BERT, which between them run every kernel. An op is listed once.
std::vector<OpCheck> check_both_kinds(const Rank& rank, at::ScalarType dtype) {
  const OpsTarget decoder{.windowed = true,
                          .attention_dropout = true,
                          .quantized_state = dtype == at::kHalf,
                          .grouped_keys = true,
                          .rms_norm = true,
                          .rotary = true,
                          .hidden = 1024,
                          .qk_norm = dtype == at::kHalf};
  const OpsTarget encoder{.causal = false,
                          .attention_dropout = true,
                          .hidden = 384,
                          .activation = Activation::kGelu,
                          .gated_mlp = false,
                          .adafactor = true};
  std::vector<OpCheck> checks;
  for (const OpsTarget& kind : {decoder, encoder}) {
    OpsTarget target = rank.target(kind);
    target.dtype = dtype;
    for (const OpCheck& check : rank.check_ops_everywhere(target)) {
      if (check.detail.empty()) continue;  // Nothing was compared.
      const auto listed = std::ranges::find(checks, check.op, &OpCheck::op);
      if (listed == checks.end()) {
        checks.push_back(check);
      } else if (listed->passed && !check.passed) {
        *listed = check;
      }
    }
  }
  return checks;
}

bool show_op_checks(Rank& rank) {
  print_result(rank.world(), "Fast ops against their reference implementations");
  bool all_passed = true;
  for (const auto& [name, dtype] :
       {std::pair{"fp32", at::kFloat}, {"bf16", at::kBFloat16}, {"fp16", at::kHalf}}) {
    const bool lacks_it =
        dtype == at::kBFloat16 && rank.gpu() != nullptr && rank.gpu()->compute_capability < kAmpere;
    if (rank.world().any(lacks_it ? 1 : 0) != 0) continue;
    for (const OpCheck& check : check_both_kinds(rank, dtype)) {
      show(rank.world(), fmt::format("{} {}", name, check.op),
           fmt::format("{} ({})", check.passed ? "ok" : "FAILED", check.detail));
      all_passed = all_passed && check.passed;
    }
  }
  return all_passed;
}

}  // namespace

int run_doctor(Rank& rank, Accelerator& accelerator) {
  show_versions(rank.world(), accelerator);
  show_devices(rank, accelerator);
  print_result(rank.world(), "Communication");
  show_nccl_id(rank.world(), accelerator);
  show_bandwidth(rank);
  print_result(rank.world(), "Speed");
  show_matmul_rate(rank);
  return show_op_checks(rank) ? kExitDone : kExitFailed;
}

}  // namespace lockstep

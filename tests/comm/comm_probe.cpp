// Runs one scenario on real ranks: comm_probe SCENARIO [ARGUMENT...]. Each result goes to stdout as
// a line of `key=value` pairs.

#include <fmt/ranges.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <ctime>
#include <future>
#include <map>
#include <thread>

#include "lockstep/base/detail/exit_code.h"
#include "lockstep/base/error.h"
#include "lockstep/base/files.h"
#include "lockstep/base/hash.h"
#include "lockstep/comm/cpu_share.h"
#include "lockstep/comm/device_choice.h"
#include "lockstep/comm/float_exchange.h"
#include "lockstep/comm/world.h"

namespace lockstep {
namespace {

using namespace std::chrono_literals;
using Arguments = std::vector<std::string>;
using Seconds = std::chrono::duration<double>;

void report(const World& world, const std::string& findings) {
  fmt::print("rank={} {}\n", world.rank(), findings);
  std::fflush(stdout);
}

void expect(bool holds, std::string_view what) {
  if (!holds) throw Error("wrong result of {}", what);
}

std::string noise(int seed, std::size_t length) {
  std::string period(251, '\0');
  for (std::size_t i = 1; i < period.size(); ++i) period[i] = static_cast<char>(mix(seed, i));
  std::string bytes;
  while (bytes.size() < length) bytes += period;
  return bytes.substr(0, length);
}

void pass_messages_of_length(World& world, std::size_t length) {
  std::string text = noise(world.rank(), length + world.rank());
  const auto all = world.all_gather(text);
  for (int rank = 0; rank < world.size(); ++rank) {
    expect(all.at(rank) == noise(rank, length + rank), "all_gather");
    if (rank > 0 && rank == world.rank()) world.send(0, std::as_bytes(std::span(text)));
    if (rank > 0 && world.is_root()) {
      std::string received(length + rank, 'x');
      world.receive(rank, std::as_writable_bytes(std::span(received)));
      expect(received == all[rank], "receive");
    }
  }
  world.broadcast(text);
  expect(text == noise(0, length), "broadcast");
}

void messages(World& world, const Arguments&) {
  for (const std::size_t length : {0, 300, 9'000'001}) pass_messages_of_length(world, length);
  world.barrier();
  const auto flags = world.any(1U << static_cast<unsigned>(world.rank()));
  report(world, fmt::format("size={} local={} node={} host={} any={} halves={}", world.size(),
                            world.local_rank(), fmt::join(world.node_ranks(), ","),
                            world.host(world.rank()), flags,
                            fmt::join(world.all_gather(world.rank() + 0.5), ",")));
}

/// FOLDER. Applies the operation that each file NAME.RANK.f32 is named for, all queued at once.
void exchange(World& world, const Arguments& arguments) {
  std::map<fs::path, std::string> buffers;
  for (const auto& entry : fs::directory_iterator(arguments.at(0))) {
    if (entry.path().string().ends_with(fmt::format(".{}.f32", world.rank()))) {
      buffers[entry.path()] = read_file(entry.path());
    }
  }
  FloatExchange floats(world);
  for (auto& [path, bytes] : buffers) {
    const std::span values(reinterpret_cast<float*>(bytes.data()), bytes.size() / sizeof(float));
    const std::string name = path.filename();
    if (name.starts_with("all_reduce")) floats.all_reduce(values);
    if (name.starts_with("reduce_scatter")) floats.reduce_scatter(values);
    if (name.starts_with("all_gather")) floats.all_gather(values);
  }
  floats.wait();
  for (const auto& [path, bytes] : buffers) File::create(path.string() + ".out").write(bytes);
}

/// TIMEOUT SECONDS. Rank 0 works for that long while the others wait in an all-reduce.
void long_work(World& world, const Arguments& arguments) {
  world.set_timeout(Seconds(std::stod(arguments.at(0))));
  std::vector<float> values(1'000'000, 1);
  FloatExchange floats(world);
  report(world, fmt::format("pid={}", ::getpid()));
  const std::clock_t start = std::clock();
  for (int tenths = 0; world.is_root() && tenths < 10 * std::stod(arguments.at(1)); ++tenths) {
    std::this_thread::sleep_for(100ms);
    world.beat();
  }
  floats.all_reduce(values);
  floats.wait();
  report(world, fmt::format("cpu={}", static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC));
}

/// TIMEOUT [RANK]. Takes steps for ever, except that RANK hangs.
void steps(World& world, const Arguments& arguments) {
  world.set_timeout(Seconds(std::stod(arguments.at(0))));
  const auto action = world.on_failure([&] { report(world, "action=ran"); });
  world.barrier();
  report(world, fmt::format("pid={}", ::getpid()));
  const bool hangs = arguments.size() > 1 && std::stoi(arguments[1]) == world.rank();
  while (world.any(0) == 0) std::this_thread::sleep_for(hangs ? 1h : 10ms);
}

/// RANK|all CODE ACTION_SECONDS MESSAGE. The highest rank's failure action takes that long.
void fail(World& world, const Arguments& arguments) {
  const auto slow = world.on_failure([&] {
    const bool last = world.rank() == world.size() - 1;
    std::this_thread::sleep_for(Seconds(last ? std::stod(arguments.at(2)) : 0));
    report(world, "action=ran");
  });
  const auto broken = world.on_failure([] { throw Error("a broken action"); });
  world.on_failure([&] { report(world, "action=dropped"); }).reset();
  world.barrier();
  if (arguments.at(0) == "all" || std::stoi(arguments[0]) == world.rank()) {
    world.fail(std::stoi(arguments.at(1)), arguments.at(3));
  }
  world.barrier();
}

/// Rank 1 fails once rank 0 has been frozen.
void fail_while_root_frozen(World& world, const Arguments&) {
  world.barrier();
  world.set_timeout(4s);
  std::this_thread::sleep_for(100ms);
  if (world.is_root()) std::raise(SIGSTOP);
  std::this_thread::sleep_for(600ms);
  world.fail(kExitBadInput, "the disk is on fire");
}

std::string allowed_cpus() {
  const std::string status = read_file("/proc/thread-self/status");
  const std::size_t start = status.find('\t', status.find("Cpus_allowed_list")) + 1;
  return status.substr(start, status.find('\n', start) - start);
}

/// Reports the CPU share, and the affinity of a thread that was started earlier.
void cores(World& world, const Arguments&) {
  std::promise<void> claimed;
  auto early = std::async(std::launch::async, [&] {
    claimed.get_future().wait();
    return allowed_cpus();
  });
  const CpuShare share = claim_cpu_share(world, std::nullopt, Environment::of_this_process());
  claimed.set_value();
  report(world, fmt::format("threads={} node_threads={} cpus={} early={}", share.threads,
                            share.node_threads, allowed_cpus(), early.get()));
}

/// CUDA_VERSION PCI_FOLDER
void devices(World& world, const Arguments& arguments) {
  const Inventory inventory = read_inventory(std::stoi(arguments.at(0)), arguments.at(1));
  const Placement placement = place_ranks(world, {}, inventory, Environment::of_this_process());
  std::vector<std::string> gpus;
  gpus.reserve(placement.gpus.size());
  for (const Gpu& gpu : placement.gpus) {
    gpus.push_back(fmt::format("{}/{}/{}/{}/{}", gpu.index, gpu.uuid, gpu.name, gpu.memory_bytes,
                               gpu.compute_capability));
  }
  report(world, fmt::format("driver={} gpus={}", inventory.driver_version, fmt::join(gpus, ",")));
  for (const std::string& warning : placement.warnings) spdlog::warn("{}", warning);
}

void run_scenario(const std::string& scenario, const Arguments& arguments) {
  const std::map<std::string, void (*)(World&, const Arguments&)> scenarios = {
      {"messages", messages},   {"exchange", exchange},
      {"long_work", long_work}, {"steps", steps},
      {"fail", fail},           {"fail_while_root_frozen", fail_while_root_frozen},
      {"cores", cores},         {"devices", devices}};
  World world(Environment::of_this_process());
  try {
    scenarios.at(scenario)(world, arguments);
  } catch (const std::exception& error) {
    world.fail(exit_code_of(error), error.what());
  }
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  try {
    spdlog::set_default_logger(spdlog::stderr_logger_mt("probe"));
    spdlog::set_pattern("%l: %v");
    if (argc < 2) throw lockstep::InputError("usage: comm_probe SCENARIO [ARGUMENT...]");
    lockstep::run_scenario(argv[1], {argv + 2, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return lockstep::exit_code_of(error);
  }
}

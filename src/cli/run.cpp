#include "lockstep/cli/run.h"

#include <c10/util/Exception.h>
#include <spdlog/spdlog.h>

#include <csignal>
#include <cstdio>
#include <optional>

#include "commands.h"
#include "lockstep/base/error.h"
#include "lockstep/report/console.h"
#include "lockstep/training/memory_estimate.h"
#include "lockstep/training/stop.h"

namespace lockstep {
namespace {

/// Ranks with different jobs would wait for each other at different places.
void require_same_job(World& world, const Invocation& invocation) {
  auto keys = all_keys(invocation.job);
  keys["the command"] = std::to_string(static_cast<int>(invocation.command));
  // These may differ from node to node. What the files hold is compared once they are read.
  for (const char* key :
       {"model_name_or_path", "config_name", "tokenizer_name", "train_file", "validation_file",
        "test_file", "input_file", "cache_dir", "output_dir", "logging_dir", "threads"}) {
    keys[key] = keys[key].empty() || std::string_view(key) == "threads" ||
                        std::string_view(key) == "cache_dir"
                    ? ""
                    : "set";
  }
  std::string all;
  for (const auto& [key, value] : keys) all += fmt::format("{}={}\n", key, value);
  if (find_dissenter(world, all).empty()) return;
  for (const auto& [key, value] : keys) {
    if (const std::string rank = find_dissenter(world, value); !rank.empty()) {
      throw InputError("{} has a different job than rank 0: {} differs", rank, key);
    }
  }
}

bool is_out_of_memory(const std::exception& error) {
  const std::string_view message = error.what();
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ||
         dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr ||
         message.find("can't allocate memory") != std::string_view::npos ||
         message.find("CUDA error: out of memory") != std::string_view::npos ||
         message.find("CUBLAS_STATUS_ALLOC_FAILED") != std::string_view::npos;
}

[[noreturn]] void fail(World& world, const std::exception& error, const Job& job) {
  if (dynamic_cast<const InputError*>(&error) != nullptr) world.fail(kExitBadInput, error.what());
  if (is_out_of_memory(error)) world.fail(kExitFailed, "out of memory. " + memory_advice(job));
  const auto* from_torch = dynamic_cast<const c10::Error*>(&error);
  world.fail(kExitFailed,
             from_torch != nullptr ? from_torch->what_without_backtrace() : error.what());
}

int run_on(Rank& rank, Accelerator& accelerator, const Invocation& invocation,
           Stopwatch since_start) {
  switch (invocation.command) {
    case Command::kEval:
      return run_eval(rank, invocation);
    case Command::kScore:
      return run_score(rank, invocation.job);
    case Command::kGenerate:
      return run_generate(rank, invocation.job);
    case Command::kDoctor:
      return run_doctor(rank, accelerator);
    default:
      return run_train(rank, invocation.job, since_start);
  }
}

/// A bad command line is reported here too, so that it is printed once however many ranks run.
int run_in_world(const Invocation& invocation, const std::string& complaint,
                 Accelerator& accelerator, const Environment& environment, Stopwatch since_start) {
  World world(environment);
  if (!complaint.empty()) world.fail(kExitBadInput, complaint);
  if (!world.is_root()) log_errors_only();
  // Outside the try block: its collectives wait for the other ranks when they are destroyed.
  std::optional<Rank> rank;
  try {
    world.set_timeout(std::chrono::duration<double>(invocation.job.hardware.ddp_timeout));
    require_same_job(world, invocation);
    for (const std::string& note : invocation.notes) spdlog::info(note);
    if (invocation.command == Command::kTokenize)
      return run_tokenize(world, invocation.job, environment);
    rank.emplace(world, accelerator, invocation.job.hardware, environment);
    return run_on(*rank, accelerator, invocation, since_start);
  } catch (const std::exception& error) {
    fail(world, error, invocation.job);
  }
}

}  // namespace

void print_result(const World& world, std::string_view line) {
  if (!world.is_root()) return;
  fmt::print("{}\n", line);
  if (std::fflush(stdout) != 0) throw Error("cannot write the result to stdout");
}

int run(std::span<const std::string> arguments, Accelerator& accelerator) {
  const Stopwatch since_start;
  const Environment environment = Environment::of_this_process();
  start_logging();
  Invocation invocation;
  std::string complaint;
  try {
    invocation = parse_command_line(arguments, environment);
  } catch (const Error& error) {
    complaint = error.what();
  }
  if (invocation.command == Command::kHelp || invocation.command == Command::kVersion) {
    fmt::print("{}", invocation.command == Command::kHelp ? help_text()
                                                          : "Lockstep " LOCKSTEP_VERSION "\n");
    return kExitDone;
  }
  // A scheduler's warning may come at any moment, and must not kill.
  if (invocation.command == Command::kTrain) catch_stop_signal(SIGUSR1);
  try {
    return run_in_world(invocation, complaint, accelerator, environment, since_start);
  } catch (const Error& error) {
    spdlog::error(error.what());
    return dynamic_cast<const InputError*>(&error) != nullptr ? kExitBadInput : kExitFailed;
  }
}

}  // namespace lockstep

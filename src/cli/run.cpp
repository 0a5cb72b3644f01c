#include "lockstep/cli/run.h"

#include <c10/util/Exception.h>
#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <optional>

#include "commands.h"
#include "lockstep/base/detail/exit_code.h"
#include "lockstep/base/error.h"
#include "lockstep/data/detail/named_dataset.h"
#include "lockstep/job/detail/command_keys.h"
#include "lockstep/report/console.h"
#include "lockstep/tasks/detail/registry.h"
#include "lockstep/training/detail/agreement.h"
#include "lockstep/training/detail/forecast.h"
#include "lockstep/training/detail/memory_advice.h"
#include "lockstep/training/stop.h"

namespace lockstep {
namespace {

/// Ranks with different jobs would wait for each other at different places.
void require_same_job(World& world, const Invocation& invocation) {
  auto keys = all_keys(invocation.job);
  keys["the command"] = std::to_string(static_cast<int>(invocation.command));
  // These may differ from node to node. What the files hold is compared once they are read.
  for (const char* key : {"model_name_or_path", "config_name", "tokenizer_name", "train_file",
                          "validation_file", "test_file", "dataset_name", "input_file", "cache_dir",
                          "output_dir", "logging_dir", "threads"}) {
    keys[key] = keys[key].empty() || std::string_view(key) == "threads" ||
                        std::string_view(key) == "cache_dir"
                    ? ""
                    : "set";
  }
  keys.erase("run_name");  // Scripts put the time or the host into it.
  std::string all;
  for (const auto& [key, value] : keys) all += fmt::format("{}={}\n", key, value);
  if (first_differing_rank(world, all).empty()) return;
  for (const auto& [key, value] : keys) {
    if (const std::string rank = first_differing_rank(world, value); !rank.empty()) {
      throw InputError("{} has a different job than rank 0: {} differs", rank, key);
    }
  }
}

/// Otherwise the first files that the job opens would take their place, and get its log. They are
/// read-only, so that writing a result still fails.
void occupy_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
  }
}

void prepare_training_signals() {
  // SLURM may send its warning signal at any moment, and the default action would kill the process.
  catch_stop_signal(SIGUSR1);
  // A log that nobody reads, or a file that is too large, should only fail that write.
  for (const int number : {SIGPIPE, SIGXFSZ}) static_cast<void>(std::signal(number, SIG_IGN));
}

std::string help_for(const CommandLine& invocation, TaskList tasks) {
  if (invocation.command == Command::kVersion) return "Lockstep " LOCKSTEP_VERSION "\n";
  return invocation.help_topic ? help_text(*invocation.help_topic, tasks) : help_text(tasks);
}

int run_on(Rank& rank, Accelerator& accelerator, const Invocation& invocation,
           Stopwatch since_start) {
  switch (invocation.command) {
    case Command::kEval:
      return run_eval(rank, invocation);
    case Command::kScore:
      return run_score(rank, invocation);
    case Command::kGenerate:
      return run_generate(rank, invocation.job);
    case Command::kPreview:
      return run_preview(rank, invocation.job);
    case Command::kPlan:
      print_result(rank.world(), forecast(rank, invocation.job, accelerator.inventory()));
      return kExitDone;
    case Command::kDoctor:
      return run_doctor(rank, accelerator);
    default:
      return run_train(rank, invocation.job, since_start);
  }
}

/// A bad command line is reported here too, so that it is printed once however many ranks run.
int run_in_world(CommandLine invocation, const std::string& parse_error, Accelerator& accelerator,
                 const Environment& environment, Stopwatch since_start) {
  World world(environment);
  if (!parse_error.empty()) world.fail(kExitBadInput, parse_error);
  if (!world.is_root()) log_errors_only();
  // Outside the try block: its collectives wait for the other ranks when they are destroyed.
  std::optional<Rank> rank;
  try {
    world.set_timeout(std::chrono::duration<double>(invocation.job.hardware.ddp_timeout));
    require_same_job(world, invocation);
    if (const std::string ignored = check_ignored_flags(invocation); !ignored.empty())
      spdlog::warn(ignored);
    for (const std::string& note : invocation.notes) spdlog::info(note);
    if (invocation.command == Command::kTokenize)
      return run_tokenize(world, invocation.job, environment);
    if (invocation.command == Command::kCompare) return run_compare(world, invocation);
    data::open_named_dataset(invocation.job, invocation.command, environment, world.heartbeat());
    const bool opens_no_gpu =
        invocation.command == Command::kPlan || invocation.command == Command::kPreview;
    rank.emplace(world, accelerator,
                 opens_no_gpu ? HardwareSettings{.devices = {"cpu"}} : invocation.job.hardware,
                 environment);
    return run_on(*rank, accelerator, invocation, since_start);
  } catch (const std::exception& error) {
    fail(world, error);
  }
}

}  // namespace

void fail(World& world, const std::exception& error, const std::string& afterword) {
  const auto* from_torch = dynamic_cast<const c10::Error*>(&error);
  std::string message = from_torch != nullptr ? from_torch->what_without_backtrace() : error.what();
  if (is_out_of_memory(error)) message = "out of memory";
  if (!afterword.empty()) message += ". " + afterword;
  world.fail(exit_code_of(error), message);
}

void print_result(const World& world, std::string_view line) {
  if (!world.is_root()) return;
  fmt::print("{}\n", line);
  if (std::fflush(stdout) != 0) throw Error("cannot write the result to stdout");
}

int run(std::span<const std::string> arguments, Accelerator& accelerator) {
  const Stopwatch since_start;
  occupy_closed_streams();
  const Environment environment = Environment::of_this_process();
  start_logging();
  const std::vector<TaskRules> tasks = registered_task_rules();
  CommandLine invocation;
  std::string parse_error;
  try {
    invocation = parse_command_line(arguments, environment, tasks);
  } catch (const Error& error) {
    parse_error = error.what();
  }
  if (invocation.command == Command::kHelp || invocation.command == Command::kVersion) {
    fmt::print("{}", help_for(invocation, tasks));
    return kExitDone;
  }
  if (invocation.command == Command::kTrain) prepare_training_signals();
  try {
    return run_in_world(invocation, parse_error, accelerator, environment, since_start);
  } catch (const Error& error) {
    spdlog::error(error.what());
    return exit_code_of(error);
  }
}

}  // namespace lockstep

#include "launcher.h"

#include <spawn.h>
#include <unistd.h>

#include <array>
#include <bitset>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "lockstep/base/error.h"
#include "lockstep/base/kernel_files.h"

namespace lockstep {
namespace {

std::filesystem::path folder_of(pid_t process) {
  return std::filesystem::path("/proc") / std::to_string(process);
}

/// 0 for the first process, and for one that is hidden.
pid_t parent_of(pid_t process) {
  return static_cast<pid_t>(read_kernel_number(folder_of(process) / "status", "PPid:").value_or(0));
}

bool reads_a_terminal(pid_t process) {
  std::error_code ignored;
  return std::filesystem::read_symlink(folder_of(process) / "fd/0", ignored).parent_path() ==
         "/dev/pts";
}

/// A shell with job control ignores Ctrl-Z itself.
bool is_interactive_shell(pid_t process) {
  constexpr std::string_view kLabel = "\nSigIgn:";
  const std::string status = read_kernel_file(folder_of(process) / "status");
  const std::size_t at = status.find(kLabel);
  if (at == std::string::npos) return false;
  const std::bitset<64> ignored = std::strtoull(&status[at + kLabel.size()], nullptr, 16);
  return ignored[SIGTSTP - 1] && reads_a_terminal(process);
}

/// A command typed into the shell of `srun --pty bash` has the variables of the step's first task,
/// but no other task runs it. SLURM_PTY_PORT alone cannot tell: `srun --pty train` sets it too, and
/// the tasks of an srun typed into such a shell inherit it.
bool typed_into_srun_shell(const Environment& environment) {
  if (!environment.get("SLURM_PTY_PORT")) return false;
  const auto task = environment.get_integer("SLURM_TASK_PID");
  if (!task) return true;
  for (pid_t process = ::getpid(); process != *task;) {
    process = parent_of(process);
    // Not below the task: either detached from it, or in a container that hides it.
    if (process == 0) return reads_a_terminal(static_cast<pid_t>(*task));
    if (is_interactive_shell(process)) return true;
  }
  return false;
}

}  // namespace

bool started_by_mpirun(const Environment& environment) {
  return environment.get("OMPI_COMM_WORLD_SIZE").has_value();
}

bool may_have_peers(const Environment& environment) {
  if (started_by_mpirun(environment)) return environment.get("OMPI_COMM_WORLD_SIZE") != "1";
  return (environment.get("PMIX_RANK") || environment.get("PMI_RANK")) &&
         !typed_into_srun_shell(environment);
}

bool runs_on_one_node(const Environment& environment) {
  if (!started_by_mpirun(environment)) return environment.get("SLURM_STEP_NUM_NODES") == "1";
  return environment.get("OMPI_COMM_WORLD_SIZE") == environment.get("OMPI_COMM_WORLD_LOCAL_SIZE");
}

void reject_unconnected_ranks(const Environment& environment) {
  if (const auto tasks = environment.get_integer("OMPI_COMM_WORLD_SIZE"); tasks > 1) {
    throw InputError(
        "mpirun started {} processes that cannot reach each other, so each would train alone. It "
        "is from another version of Open MPI than train was built with: use launch/env.sh mpirun",
        *tasks);
  }
  if (started_by_mpirun(environment) || typed_into_srun_shell(environment)) return;
  if (const auto tasks = environment.get_integer("SLURM_STEP_NUM_TASKS"); tasks > 1) {
    throw InputError(
        "srun started {} tasks that cannot reach each other, so each would train alone. Add "
        "--mpi=pmix to srun (`srun --mpi=list` shows whether it is there), or use mpirun",
        *tasks);
  }
  if (const auto tasks = environment.get_integer("PMI_SIZE"); tasks > 1) {
    throw InputError(
        "the launcher started {} processes that cannot reach each other, so each would train "
        "alone. The launcher is from another MPI: use Open MPI's mpirun, or srun --mpi=pmix",
        *tasks);
  }
}

std::optional<Mpirun> find_mpirun() {
  for (pid_t process = ::getppid(); process > 0; process = parent_of(process)) {
    const auto folder = folder_of(process);
    // Debian's is called mpirun.openmpi.
    const std::string name = std::filesystem::path(read_kernel_file(folder / "comm")).stem();
    const bool is_daemon = name == "prted" || name == "prte" || name == "orted";
    if (is_daemon || name == "mpirun" || name == "mpiexec" || name == "prterun" ||
        name == "orterun") {
      return Mpirun{process, is_daemon, split_at('\0', read_kernel_file(folder / "cmdline"))};
    }
  }
  return std::nullopt;
}

void force_mpirun_to_exit(std::chrono::duration<double> delay) {
  const auto mpirun = find_mpirun();
  if (!mpirun || mpirun->is_daemon) return;
  // As with Ctrl-C, mpirun shuts down gracefully on the first signal and at once on the third. It
  // kills its ranks in between, so the signals come from a process outside their process groups.
  std::string script = fmt::format(
      "exec >/dev/null 2>&1; sleep {:.2f}; for i in 1 2 3 4 5 6; do kill -INT {} || exit; sleep "
      "0.05; "
      "done",
      delay.count(), mpirun->process);
  std::string shell = "/bin/sh";
  std::string option = "-c";
  const std::array<char*, 4> arguments = {shell.data(), option.data(), script.data(), nullptr};
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  ::posix_spawn(nullptr, shell.c_str(), nullptr, &attributes, arguments.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
}

}  // namespace lockstep

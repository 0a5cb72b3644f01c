#include "launcher.h"

#include <spawn.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "lockstep/base/error.h"
#include "lockstep/base/kernel_files.h"

namespace lockstep {

bool started_by_mpirun(const Environment& environment) {
  return environment.get("OMPI_COMM_WORLD_SIZE").has_value();
}

bool may_have_peers(const Environment& environment) {
  if (started_by_mpirun(environment)) return environment.get("OMPI_COMM_WORLD_SIZE") != "1";
  return environment.get("PMIX_RANK") || environment.get("PMI_RANK");
}

bool runs_on_one_node(const Environment& environment) {
  if (!started_by_mpirun(environment)) return environment.get("SLURM_STEP_NUM_NODES") == "1";
  return environment.get("OMPI_COMM_WORLD_SIZE") == environment.get("OMPI_COMM_WORLD_LOCAL_SIZE");
}

void refuse_separate_worlds(const Environment& environment) {
  // A shell from `srun --pty` has the step's variables, but what is typed there runs once.
  if (started_by_mpirun(environment) || environment.get("SLURM_PTY_PORT")) return;
  if (const auto tasks = environment.get_integer("SLURM_STEP_NUM_TASKS"); tasks > 1) {
    throw InputError(
        "srun started {} tasks that cannot reach each other, so each would train alone. Add "
        "--mpi=pmix to srun (`srun --mpi=list` shows whether it is there), or use mpirun",
        *tasks);
  }
  if (const auto tasks = environment.get_integer("PMI_SIZE"); tasks > 1) {
    throw InputError(
        "the launcher started {} processes that cannot reach each other, so each would train "
        "alone. It belongs to another MPI library: use Open MPI's mpirun, or srun --mpi=pmix",
        *tasks);
  }
}

std::optional<Mpirun> find_mpirun() {
  for (pid_t process = ::getppid(); process > 0;) {
    const auto folder = std::filesystem::path("/proc") / std::to_string(process);
    // Debian's is called mpirun.openmpi.
    const std::string name = std::filesystem::path(read_kernel_file(folder / "comm")).stem();
    const bool is_daemon = name == "prted" || name == "prte" || name == "orted";
    if (is_daemon || name == "mpirun" || name == "mpiexec" || name == "prterun" ||
        name == "orterun") {
      return Mpirun{process, is_daemon, split_at('\0', read_kernel_file(folder / "cmdline"))};
    }
    process = static_cast<pid_t>(read_kernel_number(folder / "status", "PPid:").value_or(0));
  }
  return std::nullopt;
}

void force_mpirun_to_exit(std::chrono::duration<double> delay) {
  const auto mpirun = find_mpirun();
  if (!mpirun || mpirun->is_daemon) return;
  // As with Ctrl-C, the first signal asks and the third insists. mpirun kills its ranks in between,
  // so the signals come from a process outside their groups.
  std::string script = fmt::format(
      "exec >/dev/null 2>&1; sleep {:.2f}; for i in 1 2 3 4 5 6; do kill {} || exit; sleep 0.05; "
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

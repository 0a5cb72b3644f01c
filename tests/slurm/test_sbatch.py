"""The shipped sbatch scripts, unedited, on a real one-node SLURM."""

import os
import pty
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from comm.probe import ENV_SH, PROBE
from slurm.jobs import slow_job
from support.checkout import built_checkout, wait_until, write_script
from support.programs import BUILD, ROOT
from support.runs import Output, flags, train

pytestmark = pytest.mark.cluster

SITE_OPTIONS = ["--nodes=1", "--ntasks-per-node=2", "--gpus-per-node=2", "--cpus-per-task=1"]
ENDLESS = {"max_steps": 10**7}


@pytest.fixture(scope="module")
def slurm():
    """Runs a SLURM command against a private cluster, and gives its output."""
    if os.geteuid() != 0:
        pytest.skip("starting SLURM needs root")
    if not shutil.which("slurmctld", path=os.environ["PATH"] + ":/usr/sbin"):
        pytest.skip("SLURM is not installed; run `tests/slurm/cluster.sh install`")
    script = ROOT / "tests" / "slurm" / "cluster.sh"
    # Not under pytest's folder, whose path is too long for a socket.
    with tempfile.TemporaryDirectory(prefix="slurm") as folder:
        env = {k: v for k, v in os.environ.items() if not k.startswith(("SLURM_", "SBATCH_"))}
        env["SLURM_CONF"] = f"{folder}/slurm.conf"

        def command(*words, **options):
            return subprocess.check_output(words, env=env, text=True, timeout=120, **options)

        try:
            subprocess.run([script, "start", folder], env=env, check=True)
            yield command
        finally:
            subprocess.run([script, "stop", folder], env=env, check=True)


@dataclass
class Job:
    slurm: object
    id: str
    folder: Path

    def field(self, name):
        return re.search(rf"\b{name}=(\S+)", self.slurm("scontrol", "show", "job", self.id))[1]

    def log(self):
        path = self.folder / f"slurm-{self.id}.out"
        return path.read_text() if path.exists() else ""

    def wait_for_log(self, text):
        wait_until(lambda: text in self.log() or self.has_ended())
        assert text in self.log(), self.field("JobState") + "\n" + self.log()

    def has_ended(self):
        return self.field("JobState") not in ("PENDING", "RUNNING", "COMPLETING")

    def wait_for_end(self):
        """Its state, its exit code and how often it was requeued."""
        wait_until(self.has_ended)
        print(self.log())
        code = int(self.field("ExitCode").split(":")[0])
        return self.field("JobState"), code, int(self.field("Restarts"))

    def send_usr1(self):
        """What `--signal=B:USR1@300` sends before the time limit."""
        self.slurm("scancel", "--batch", "--signal=USR1", self.id)

    def restart_at_once(self):
        """Skips SLURM's requeue delay. The node would reject a restart in the same second."""
        wait_until(lambda: self.field("JobState") not in ("RUNNING", "COMPLETING"))
        assert self.field("JobState") == "PENDING", self.log()
        self.slurm("scontrol", "update", f"JobId={self.id}", "StartTime=now+2")


@pytest.fixture
def checkout(tmp_path):
    return built_checkout(tmp_path / "lockstep")


@pytest.fixture
def keys(tmp_path):
    return slow_job(tmp_path, steps=3)


@pytest.fixture
def submit(slurm, checkout, tmp_path):
    """Submits from outside the checkout, with a relative output_dir."""
    jobs = []

    def submit(script, keys, *options):
        words = [*SITE_OPTIONS, *options, checkout / "slurm" / script, *flags(keys)]
        printed = slurm("sbatch", "--parsable", *words, "--output_dir=run", cwd=tmp_path)
        jobs.append(Job(slurm, printed.strip(), tmp_path))
        return jobs[-1]

    yield submit
    for job in jobs:
        slurm("scancel", "--quiet", job.id)
        wait_until(job.has_ended)


@pytest.mark.parametrize(
    ("script", "to_whom"), [("one_node.sbatch", ["--batch"]), ("multi_node.sbatch", [])]
)
def test_a_signalled_job_stops_with_a_checkpoint(script, to_whom, slurm, submit, keys, tmp_path):
    job = submit(script, keys | ENDLESS)
    job.wait_for_log("step 1/")
    slurm("scancel", *to_whom, "--signal=USR1", job.id)
    assert job.wait_for_end() == ("FAILED", 75, 0)
    output = Output(tmp_path / "run")
    assert output.summary()["ranks"] == 2
    assert output.checkpoints()[-1] == output.summary()["steps"]


def test_a_long_job_requeues_itself_and_ends_as_an_unbroken_run(submit, keys, checkout, tmp_path):
    # The first start is slow, so SIGUSR1 arrives before train has installed its handler.
    slow_start = "[[ -n $SLURM_RESTART_COUNT ]] || { echo loading; sleep 2; }"
    stand_in_for_train(checkout, f'{slow_start}\nexec "{BUILD}/train" "$@"')
    keys |= {"max_steps": 120}
    job = submit("long_job.sbatch", keys)
    for sign_of_life in ("loading", "resuming"):
        job.wait_for_log(sign_of_life)
        job.send_usr1()
        job.restart_at_once()
    assert job.wait_for_end() == ("COMPLETED", 0, 2)
    assert job.log().count("Stopped by SIGUSR1") == 2
    uninterrupted = train(keys, tmp_path / "uninterrupted", ranks=2)
    assert Output(tmp_path / "run").weight_bytes() == uninterrupted.weight_bytes()


@pytest.mark.parametrize("script", ["long_job.sbatch", "one_node.sbatch"])
def test_a_cancelled_job_saves_and_stays_cancelled(script, slurm, submit, keys):
    job = submit(script, keys | ENDLESS)
    job.wait_for_log("step 1/")
    slurm("scancel", job.id)
    state, _, restarts = job.wait_for_end()
    assert (state, restarts) == ("CANCELLED", 0)
    # mpirun's ranks get SIGUSR1 as well.
    assert ("Stopped by SIGTERM" if script == "long_job.sbatch" else "Stopped by SIG") in job.log()


def test_a_preempted_long_job_resumes_where_it_stopped(slurm, submit, keys):
    job = submit("long_job.sbatch", keys | ENDLESS)
    job.wait_for_log("step 1/")
    slurm("srun", "--partition=urgent", "--exclusive", "--ntasks=1", "true")
    job.restart_at_once()
    job.wait_for_log("resuming")
    stopped_at = re.search(r"Stopped by SIGTERM after step (\d+)", job.log())[1]
    assert f"after step {stopped_at}, from" in job.log()
    assert job.field("Restarts") == "1"


def test_a_long_job_is_not_requeued_after_an_error(submit, keys):
    job = submit("long_job.sbatch", keys | {"train_file": "missing.jsonl"})
    assert job.wait_for_end() == ("FAILED", 2, 0)


def test_a_long_job_is_not_requeued_beyond_its_limit(submit, keys):
    stops_at_once = keys | {"max_minutes": 1e-6}
    job = submit("long_job.sbatch", stops_at_once, "--export=ALL,LOCKSTEP_MAX_RESTARTS=0")
    assert job.wait_for_end() == ("FAILED", 75, 0)
    assert "LOCKSTEP_MAX_RESTARTS" in job.log()


def test_a_script_away_from_the_checkout_needs_lockstep_home(submit, keys, checkout, tmp_path):
    (tmp_path / "mine").mkdir()
    script = shutil.copy(checkout / "slurm" / "multi_node.sbatch", tmp_path / "mine" / "job.sh")
    lost = submit(script, keys)
    assert lost.wait_for_end() == ("FAILED", 2, 0)
    assert "LOCKSTEP_HOME" in lost.log()
    told = submit(script, keys, f"--export=ALL,LOCKSTEP_HOME={checkout}")
    assert told.wait_for_end() == ("COMPLETED", 0, 0)


def stand_in_for_train(checkout, body):
    (checkout / "build" / "train").unlink()
    write_script(checkout / "build" / "train", body)


def test_a_task_of_a_job_array_requeues_only_itself(slurm, submit, checkout, tmp_path):
    # The last task is the one whose SLURM_JOB_ID is the array's.
    stand_in_for_train(checkout, 'echo "got $1"; [[ $1 == --seed=1 ]] && exec sleep 600; exit 75')
    array = submit("long_job.sbatch", {"seed": "%a"}, "--array=1-2")
    first, last = (Job(slurm, f"{array.id}_{task}", tmp_path) for task in (1, 2))
    first.wait_for_log("got --seed=1")
    last.wait_for_log("got --seed=2")
    wait_until(lambda: last.field("Restarts") == "1", seconds=30)
    assert (first.field("JobState"), first.field("Restarts")) == ("RUNNING", "0")


@pytest.mark.parametrize("script", ["one_node.sbatch", "multi_node.sbatch", "long_job.sbatch"])
def test_the_scripts_need_no_variable_that_slurm_may_leave_unset(script, submit, checkout):
    stand_in_for_train(checkout, f'exec "{PROBE}" messages')
    # bash reads this file before the script.
    site = write_script(checkout / "site.sh", "unset SLURM_NTASKS SLURM_NPROCS SLURM_CPUS_PER_TASK")
    job = submit(script, {}, f"--export=ALL,BASH_ENV={site}")
    assert job.wait_for_end() == ("COMPLETED", 0, 0)
    assert job.log().count("size=2") == 2


def in_a_terminal(slurm, command, typed=""):
    """The world sizes that the probe prints under `srun -n2 --pty COMMAND`."""
    terminal, stdin = pty.openpty()
    try:
        os.write(terminal, typed.encode())
        slurm("sh", "-c", 'srun --mpi=pmix --ntasks=2 --pty "$@" >&0', "-", *command, stdin=stdin)
        os.set_blocking(terminal, False)
        with open(terminal, "rb", closefd=False) as screen:
            printed = screen.read().decode()
    finally:
        os.close(terminal)
        os.close(stdin)
    return re.findall(r"\bsize=(\d)", printed)


def test_a_command_typed_into_sruns_shell_is_one_rank_unless_it_is_a_launcher(slurm):
    probe = f"{PROBE} messages"
    lines = [
        probe,
        f"echo $({probe})",
        f"( (sleep 0.2; {probe}) & ) | cat",
        f"{ENV_SH} mpirun --oversubscribe -np 3 {probe}",
        f"srun --overlap --mpi=pmix --ntasks=2 bash -c 'timeout 60 {probe}; true'",
    ]
    sizes = in_a_terminal(slurm, ["bash", "--norc"], "; ".join(lines) + "; exit\n")
    assert "".join(sizes) == "111" + "333" + "22"


@pytest.mark.parametrize(
    "command", [[PROBE, "messages"], ["bash", "-c", f"{PROBE} messages; true"]]
)
def test_tasks_that_srun_starts_with_a_terminal_still_find_each_other(slurm, command):
    # Only the first task's output is shown.
    assert in_a_terminal(slurm, command) == ["2"]


def test_srun_without_pmix_is_refused(slurm, keys, tmp_path):
    command = [BUILD / "train", *flags(keys | {"output_dir": tmp_path / "run"})]
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        slurm("srun", "--mpi=none", "--ntasks=2", *command, stderr=subprocess.PIPE)
    assert refusal.value.returncode == 2
    assert "--mpi=pmix" in refusal.value.stderr
    assert not (tmp_path / "run").exists()

"""Signals, closed pipes and closed terminals, with a real mpirun behind the launch scripts."""

import contextlib
import os
import pty
import signal
import subprocess

import psutil
import pytest

from slurm.jobs import slow_job
from support.checkout import built_checkout, wait_until, write_script
from support.faults import fault
from support.programs import mpirun
from support.runs import Output, command_line, flags

# Like train, it logs all the time, and takes longer to save than mpirun would wait.
RANK = """trap 'stop=true' USR1 USR2
echo $$ >"pid-$OMPI_COMM_WORLD_RANK"
touch "started-$OMPI_COMM_WORLD_RANK"
until ${stop:-false}; do echo result; echo step >&2; sleep 0.02; done
trap '' USR1 USR2
sleep "$1"
touch "saved-$OMPI_COMM_WORLD_RANK"
exit 75"""


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@contextlib.contextmanager
def started(command, folder, **streams):
    """In a process group of its own, as a shell's job is."""
    with (folder / "log").open("w") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | streams
        with subprocess.Popen(command, cwd=folder, start_new_session=True, **streams) as job:
            try:
                yield job
            finally:
                job.kill()


@contextlib.contextmanager
def logging_ranks(folder, seconds_to_save=0.7, before=(), **streams):
    """Also checks that no process outlives the job."""
    rank = write_script(folder / "rank", RANK)
    with started([*before, *mpirun(2), rank, str(seconds_to_save)], folder, **streams) as job:
        wait_until(lambda: len(list(folder.glob("started-*"))) == 2, seconds=30)
        family = psutil.Process(job.pid).children(recursive=True)
        yield job
        wait_until(lambda: not any(map(is_alive, family)), seconds=30)


def assert_saved(job, folder):
    assert job.wait(timeout=30) == 75
    assert list(folder.glob("saved-*"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGXCPU])
def test_a_signal_to_the_job_is_answered_and_lets_the_ranks_save(number, tmp_path):
    with logging_ranks(tmp_path) as job:
        os.killpg(job.pid, number)
        assert_saved(job, tmp_path)
    assert (tmp_path / "log").read_text().count(f"{number.name}: stopping") == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGUSR1])
def test_a_closed_pipe_does_not_end_the_job(number, tmp_path):
    with logging_ranks(tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        assert (job.stdout.readline(), job.stderr.readline()) == (b"result\n", b"step\n")
        job.stdout.close()
        job.stderr.close()
        with pytest.raises(subprocess.TimeoutExpired):
            job.wait(timeout=1)
        os.killpg(job.pid, number)
        assert_saved(job, tmp_path)


def in_a_terminal():
    """Its master end, the words that make it a command's controlling terminal, and the streams."""
    master, device = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
    return master, ["bash", "-c", 'exec "$@" <>"$0"', os.ttyname(device)], streams


def test_a_closed_terminal_lets_the_ranks_save(tmp_path):
    master, controlled, streams = in_a_terminal()
    with logging_ranks(tmp_path, before=controlled, **streams) as job:
        os.close(streams["stdin"])
        os.close(master)  # The kernel sends SIGHUP,
        os.killpg(job.pid, signal.SIGHUP)  # and a shell would send another.
        assert_saved(job, tmp_path)


def test_a_second_ctrl_c_ends_the_job_at_once(tmp_path):
    with logging_ranks(tmp_path, seconds_to_save=600) as job:
        os.killpg(job.pid, signal.SIGINT)
        wait_until(lambda: "stopping" in (tmp_path / "log").read_text(), seconds=30)
        os.killpg(job.pid, signal.SIGINT)
        assert job.wait(timeout=30) == 130


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_mpirun_does_not_outlive_a_killed_script(kill, tmp_path):
    with logging_ranks(tmp_path) as job:
        kill(job.pid, signal.SIGKILL)
    assert not list(tmp_path.glob("saved-*"))


def test_ctrl_c_ends_ranks_that_have_nothing_to_save(tmp_path):
    with started([*mpirun(2), "sh", "-c", "touch started; exec sleep 600"], tmp_path) as job:
        wait_until((tmp_path / "started").exists, seconds=30)
        os.killpg(job.pid, signal.SIGINT)
        assert job.wait(timeout=30) == 130


def test_ctrl_c_ends_a_run_that_is_still_reading_its_data(tmp_path):
    keys = slow_job(tmp_path, steps=10) | {"output_dir": "run", "cache_dir": tmp_path / "cache"}
    stuck = fault("hang", "write */cache/*", trace=tmp_path / "stuck")
    command = ["env", *(f"{name}={value}" for name, value in stuck.items()), *mpirun(1)]
    command += command_line(keys)
    with started(command, tmp_path) as job:
        wait_until(lambda: (tmp_path / "stuck").exists() or job.poll() is not None)
        os.killpg(job.pid, signal.SIGINT)
        assert job.wait(timeout=60) == 130, (tmp_path / "log").read_text()


def test_ctrl_z_suspends_the_ranks_too(tmp_path):
    with logging_ranks(tmp_path, seconds_to_save=0) as job:
        rank = psutil.Process(int((tmp_path / "pid-0").read_text()))
        for number, stopped in ((signal.SIGTSTP, True), (signal.SIGCONT, False)):
            job.send_signal(number)
            for process in (rank, psutil.Process(job.pid)):
                wait_until(lambda p=process, s=stopped: (p.status() == "stopped") == s, seconds=30)
        job.send_signal(signal.SIGUSR1)
        assert_saved(job, tmp_path)


@pytest.mark.parametrize("source", ["pipe", "terminal"])
def test_stdin_reaches_rank_0(source, tmp_path):
    command = [*mpirun(1), "sh", "-c", "head -n 1 >got"]
    if source == "pipe":
        subprocess.run(command, cwd=tmp_path, input=b"hello\n", check=True, timeout=30)
    else:
        master, controlled, streams = in_a_terminal()
        with started([*controlled, *command], tmp_path, **streams) as job:
            os.write(master, b"hello\n")
            assert job.wait(timeout=30) == 0
        os.close(streams["stdin"])
        os.close(master)
    assert (tmp_path / "got").read_text() == "hello\n"


def test_ctrl_c_on_local_sh_with_two_ranks_saves_a_checkpoint(tmp_path):
    checkout = built_checkout(tmp_path / "lockstep")
    # local.sh starts a rank for each GPU that it sees. The CPU build of train ignores them.
    write_script(tmp_path / "bin" / "nvidia-smi", "echo 'GPU 0: A'; echo 'GPU 1: B'")
    keys = slow_job(tmp_path, steps=10**7) | {"devices": None, "output_dir": "run"}
    path = f"PATH={tmp_path / 'bin'}:{os.environ['PATH']}"
    command = ["env", "-u", "CUDA_VISIBLE_DEVICES", path, checkout / "launch" / "local.sh"]
    log = tmp_path / "log"
    with started([*command, *flags(keys)], tmp_path) as job:
        wait_until(lambda: "step 1/" in log.read_text() or job.poll() is not None)
        os.killpg(job.pid, signal.SIGINT)
        assert job.wait(timeout=120) == 75, log.read_text()
    assert "SIGINT: stopping" in log.read_text()
    output = Output(tmp_path / "run")
    assert output.summary()["ranks"] == 2
    assert output.checkpoints()[-1] == output.summary()["steps"]

"""Real ranks that fail, hang, freeze and die."""

import os
import signal
import socket
import time
from pathlib import Path

import pytest

from comm.probe import errors, findings, launcher, run, running
from support.hosts import two_hosts

HOST = socket.gethostname()
FIRE = "the disk is on fire"
TIMEOUT = 4


def wait_for_timeout_error(job):
    """The job's one error message and its output. It has to end, with 1, within the timeout."""
    stdout, stderr = job.communicate(timeout=TIMEOUT)
    assert job.returncode == 1
    [message] = errors(stderr)
    assert "ddp_timeout" in message
    return message, stdout


@pytest.mark.parametrize(("who", "transport"), [(0, ""), ("all", ""), (2, "tcp")])
def test_a_failure_is_logged_once_and_gives_its_exit_code(who, transport, tmp_path):
    # Too long for one packet, and mpirun would garble so long a line: the ranks write to a file.
    text, log = FIRE * 5000, tmp_path / "stderr"
    into_log = ["sh", "-c", 'exec "$@" 2>>"$0"', log]
    result = run([*launcher(3, transport), *into_log], "fail", who, 2, 0, text)
    assert result.returncode == 2
    culprits = range(3) if who == "all" else [who]
    assert log.read_text() in [f"error: rank {rank} on {HOST}: {text}\n" for rank in culprits]
    assert findings(result.stdout, "action") == ["ran"] * 3


def test_no_rank_exits_before_a_slow_failure_action_is_done():
    assert findings(run(launcher(2), "fail", 0, 1, 1, FIRE).stdout, "action") == ["ran"] * 2


def test_a_single_rank_fails_without_a_rank_name_and_despite_an_action_that_hangs():
    result = run([], "fail", 0, 75, 3600, FIRE)
    assert (result.returncode, errors(result.stderr)) == (75, [FIRE])


def test_a_failure_that_cannot_reach_rank_0_is_still_logged():
    result = run(launcher(2), "fail_while_root_frozen")
    assert result.returncode == 2
    assert errors(result.stderr) == [f"rank 1 on {HOST}: {FIRE}"]


def test_a_hung_rank_is_named():
    with running(launcher(3), "steps", TIMEOUT, 1) as (job, _):
        message, stdout = wait_for_timeout_error(job)
    assert f": rank 1 on {HOST} hung" in message
    assert findings(stdout, "action") == ["ran"] * 3


@pytest.mark.parametrize(("frozen", "transport"), [(0, "shared memory"), (2, "tcp")])
def test_a_frozen_rank_is_named(frozen, transport):
    with running(launcher(3, transport), "steps", TIMEOUT) as (job, pids):
        os.kill(pids[frozen], signal.SIGSTOP)
        message, _ = wait_for_timeout_error(job)
    assert message.startswith(f"rank {frozen} on {HOST} stopped answering")


@pytest.mark.cluster
def test_a_network_partition_ends_mpirun_too(tmp_path):
    with two_hosts(tmp_path) as hosts, running(hosts.mpirun(2), "steps", TIMEOUT) as (job, _):
        hosts.cut_link()
        message, _ = wait_for_timeout_error(job)
    assert message.startswith("rank 2 on far, rank 3 on far stopped answering")


def test_a_killed_rank_ends_the_job():
    with running(launcher(2), "steps", 600) as (job, pids):
        os.kill(pids[1], signal.SIGKILL)
        _, stderr = job.communicate(timeout=30)
    assert job.returncode == 128 + signal.SIGKILL
    assert "rank 1" in stderr


def test_ranks_sleep_through_long_work_and_survive_a_suspension():
    with running(launcher(3), "long_work", 2, 2.5) as (job, pids):
        for action, pause in ((signal.SIGSTOP, 2.2), (signal.SIGCONT, 0)):
            for pid in pids:
                os.kill(pid, action)
            time.sleep(pause)
        stdout, stderr = job.communicate(timeout=30)
    assert (job.returncode, stderr) == (0, "")
    cpu_seconds = [float(seconds) for seconds in findings(stdout, "cpu")]
    assert len(cpu_seconds) == 3 and max(cpu_seconds) < 0.5


def test_only_the_main_thread_takes_the_signals_that_stop_a_job():
    numbers = (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGXCPU)
    stop = sum(1 << (number - 1) for number in numbers)
    with running(launcher(2), "long_work", 600, 0.5) as (job, pids):
        blocked = {
            int(thread.name): int(
                (thread / "status").read_text().split("SigBlk:")[1].split()[0], 16
            )
            for thread in Path(f"/proc/{pids[1]}/task").iterdir()
        }
        job.wait(timeout=30)
    assert blocked.pop(pids[1]) & stop == 0
    assert len(blocked) >= 2 and all(mask & stop == stop for mask in blocked.values())

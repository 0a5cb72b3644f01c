"""Closed pipes, closed terminals and closed streams cost a run nothing."""

import contextlib
import os
import pty
import resource
import signal
import subprocess

import pytest

from support.faults import fault
from support.outcomes import assert_identical_runs, assert_whole_checkpoints, log_of, the_error
from support.runs import Output, command_line, train
from support.tiny import tiny_job

ENDLESS = {"max_steps": 1_000_000, "eval_strategy": "no", "save_strategy": "no"}


@pytest.fixture
def job(tmp_path):
    places = {"output_dir": tmp_path / "out", "cache_dir": tmp_path / "cache"}
    return tiny_job("causal_lm", tmp_path) | places | {"logging_steps": 1}


@contextlib.contextmanager
def started(keys, hang_up=signal.SIG_DFL, **options):
    """A job whose log goes to a pipe. It is killed at the end, if it still runs."""
    options.setdefault("preexec_fn", lambda: signal.signal(signal.SIGHUP, hang_up))
    options.setdefault("stderr", subprocess.PIPE)
    with subprocess.Popen(command_line(keys), text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(stream, text):
    assert any(text in line for line in stream), text


def assert_stopped_by(name, job):
    output = Output(job["output_dir"])
    (step,) = output.checkpoints()
    assert step == output.rows("loss")[-1]["step"]
    last = log_of(output).splitlines()[-1]
    assert f"Stopped by {name}" in last and str(output.folder / f"checkpoint-{step}") in last
    assert_whole_checkpoints(output)


def test_a_run_outlives_the_reader_of_its_log(job, tmp_path):
    with started(job) as process:
        process.stderr.close()
        assert process.wait(120) == 0
    assert_identical_runs(Output(job["output_dir"]), train(job, tmp_path / "unbroken"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGUSR2])
def test_a_signal_that_also_ends_tee_saves_first(job, number):
    with started(job | ENDLESS) as process:
        read_until(process.stderr, "step 3/")
        process.stderr.close()
        process.send_signal(number)
        assert process.wait(120) == 75
    assert_stopped_by(number.name, job)


def test_a_terminal_that_closes_saves_first(job):
    ours, theirs = pty.openpty()
    name = os.ttyname(theirs)

    def take_terminal():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        os.close(os.open(name, os.O_RDWR))

    options = {"stderr": theirs, "start_new_session": True, "preexec_fn": take_terminal}
    with started(job | ENDLESS, **options) as process:
        os.close(theirs)
        with open(ours) as terminal:
            read_until(terminal, "step 3/")
        assert process.wait(120) == 75
    assert_stopped_by("SIGHUP", job)


def test_under_nohup_a_hang_up_is_ignored(job):
    with started(job | ENDLESS, signal.SIG_IGN) as process:
        read_until(process.stderr, "step 3/")
        process.send_signal(signal.SIGHUP)
        # More lines than the pipe holds, so some were written after the signal.
        read_until(process.stderr, "step 1000/")


def test_a_limit_on_cpu_time_saves_first(job):
    with started(job | ENDLESS, stderr=subprocess.PIPE) as process:
        read_until(process.stderr, "step 3/")
        resource.prlimit(process.pid, resource.RLIMIT_CPU, (1, resource.RLIM_INFINITY))
        process.stderr.read()
        assert process.wait(120) == 75
    assert_stopped_by("SIGXCPU", job)


def test_a_limit_on_file_size_is_an_error_that_names_it(job):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    with started(job, preexec_fn=limit) as process:
        assert "File too large" in the_error(process.stderr.read())
        assert process.wait(120) == 1


def test_ctrl_c_is_answered_during_a_step_and_a_second_one_ends_the_job(job):
    stuck = os.environ | fault("hang", "write */metrics.jsonl", 2)
    with started(job | ENDLESS, env=stuck) as process:
        read_until(process.stderr, "step 2/")
        process.send_signal(signal.SIGINT)
        read_until(process.stderr, "Ctrl-C again")
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == -signal.SIGINT


def test_with_its_streams_closed_a_run_logs_into_no_other_file(job, tmp_path):
    with started(job, stderr=None, preexec_fn=lambda: os.closerange(0, 3)) as process:
        assert process.wait(120) == 0
    output = Output(job["output_dir"])
    assert_identical_runs(output, train(job, tmp_path / "unbroken"))
    logs = [
        file.name
        for file in output.folder.rglob("*")
        if file.is_file() and b"tokens/s  " in file.read_bytes()
    ]
    assert logs == ["train.log"] and log_of(output).count("step 1/18") == 1

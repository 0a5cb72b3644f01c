"""Signals and time limits end a run with a checkpoint and exit code 75."""

import signal
import time

import pytest

from support.faults import fault, running, train_and_stop
from support.outcomes import (
    assert_identical_runs,
    assert_whole_checkpoints,
    both_tasks,
    log_of,
    the_error,
)
from support.runs import run, train
from support.tiny import tiny_job

ENDLESS = {"max_steps": 1_000_000, "eval_strategy": "no", "save_strategy": "no"}


def assert_stopped(output, reason):
    summary = output.summary()
    assert summary["status"] == "stopped"
    assert output.checkpoints()[-1] == summary["steps"] == output.rows("loss")[-1]["step"]
    assert f"Stopped by {reason} after step {summary['steps']}" in log_of(output)
    assert_whole_checkpoints(output)


@pytest.mark.parametrize(
    ("task", "number", "receivers"),
    [
        ("causal_lm", signal.SIGUSR1, "mpirun"),
        ("cross_encoder", signal.SIGTERM, "all ranks"),
        ("causal_lm", signal.SIGINT, "rank 1"),
    ],
)
def test_a_signal_stops_all_ranks_with_a_checkpoint(task, number, receivers, tmp_path):
    with running(tiny_job(task, tmp_path) | ENDLESS, tmp_path / "out", 2) as job:
        job.wait_for_log("step 3/")
        ranks = job.ranks()
        chosen = {"mpirun": [job.process], "all ranks": ranks.values(), "rank 1": [ranks[1]]}
        for process in chosen[receivers]:
            process.send_signal(number)
        assert job.exit_code() == 75, job.stderr()
    assert_stopped(job.output, number.name)


@pytest.mark.parametrize(("number", "code"), [(signal.SIGUSR1, 75), (signal.SIGTERM, -15)])
def test_while_data_is_read_a_warning_waits_and_sigterm_does_not(number, code, tmp_path):
    early = fault("signal", "write */cache/*", value=number)
    output = train(tiny_job("causal_lm", tmp_path), tmp_path / "out", env=early, expect=code)
    assert output.checkpoints() == ([1] if code == 75 else [])


@both_tasks
def test_repeating_the_command_finishes_however_short_max_minutes_is(task, tmp_path):
    job = tiny_job(task, tmp_path) | {"max_steps": 3, "eval_steps": 2}
    hurried = job | {"max_minutes": 1e-6}
    for _ in range(3):
        assert_stopped(train(hurried, tmp_path / "out", expect=75), "max_minutes")
    assert_identical_runs(train(hurried, tmp_path / "out"), train(job, tmp_path / "unbroken"))


def test_a_run_stops_before_the_end_that_slurm_has_set(tmp_path):
    job = tiny_job("causal_lm", tmp_path)
    soon, late = ({"SLURM_JOB_END_TIME": str(int(time.time()) + left)} for left in (20, 3600))
    assert_stopped(train(job, tmp_path / "out", 2, env=soon, expect=75), "SLURM's time limit")
    assert train(job, tmp_path / "out", env=late).summary()["status"] == "finished"


@both_tasks
def test_an_evaluation_is_cut_short_and_redone(task, tmp_path):
    keys = tiny_job(task, tmp_path, held_out=1000) | {"max_steps": 2, "eval_steps": 1}
    with running(keys, tmp_path / "out", env=fault("slow", "allocate", value=500)) as job:
        job.wait_for_log("step 1/")
        time.sleep(0.1)
        job.process.send_signal(signal.SIGUSR1)
        assert job.exit_code() == 75
    assert (job.output.checkpoints(), job.output.rows("eval_loss")) == ([1], [])
    assert_identical_runs(train(keys, tmp_path / "out"), train(keys, tmp_path / "unbroken"))


@pytest.mark.parametrize("save_strategy", ["epoch", "no"])
def test_a_stop_during_the_final_scores_costs_no_training(save_strategy, tmp_path):
    job = tiny_job("cross_encoder", tmp_path) | {"max_steps": 4, "save_strategy": save_strategy}
    stop = fault("signal", "rename */.model.safetensors.partial", value=signal.SIGUSR1)
    train(job, tmp_path / "out", env=stop, expect=None)
    output = train(job, tmp_path / "out")
    assert "train_spearman" in output.summary()
    assert log_of(output).count("step 1/4") == 1


def test_a_job_that_was_told_to_start_over_resumes_after_a_stop(tmp_path):
    job = tiny_job("causal_lm", tmp_path) | {"resume_from_checkpoint": False}
    train_and_stop(job, tmp_path / "out", rows=2)
    assert train_and_stop(job, tmp_path / "out", rows=2).summary()["steps"] == 4


def test_save_minutes_writes_checkpoints_between_the_intervals(tmp_path):
    job = tiny_job("causal_lm", tmp_path) | {"max_steps": 3, "save_steps": -1}
    output = train(job | {"save_minutes": 1e-9, "save_total_limit": 0}, tmp_path / "out", 2)
    assert output.checkpoints() == [1, 2, 3]


def test_tasks_of_an_srun_without_pmix_are_refused(tmp_path):
    job = tiny_job("causal_lm", tmp_path) | {"output_dir": tmp_path / "out"}
    stderr = run(job, env={"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "1"}, expect=2).stderr
    assert "--mpi=pmix" in the_error(stderr)
    assert not (tmp_path / "out").exists()

"""SIGKILL to a random rank at a random moment. LOCKSTEP_KILLS sets the number of kills."""

import contextlib
import os
import random
import time
from collections import Counter

import psutil
import pytest

from support.faults import fault, running
from support.outcomes import assert_identical_runs, assert_whole_checkpoints
from support.runs import Output, train
from support.tiny import tiny_job

RANKS = 2
CASES = [
    ("causal_lm", False),
    ("causal_lm", True),
    ("cross_encoder", False),
    ("cross_encoder", True),
]
KILLS_PER_CASE = -(-int(os.environ.get("LOCKSTEP_KILLS", "8")) // len(CASES))
# Draws out the saves, so that many kills fall into one.
SLOW_DISK = fault("slow", "@(sync|rename) *", value=3000)


def kill_a_rank(job, draw):
    """Moments count from a line of the log, so that they spread alike on any machine."""
    victim, starting = draw.randrange(RANKS), draw.random() < 0.1
    steps, delay = draw.randint(0, 8), draw.uniform(0, 0.5 if starting else 0.05)
    job.wait_for(lambda: victim in job.ranks())
    if not starting:
        job.wait_for(lambda: "Plan" in job.stderr() and job.stderr().count(" lr ") >= steps)
    time.sleep(delay)
    with contextlib.suppress(psutil.NoSuchProcess, KeyError):
        job.ranks()[victim].kill()


def run_once(keys, folder, draw, tally):
    """Whether the job got to its end."""
    with running(keys, folder, RANKS, SLOW_DISK) as job:
        if tally["kills"] < KILLS_PER_CASE:
            kill_a_rank(job, draw)
        if job.exit_code() == 0:
            return True
    assert job.exit_code() == 128 + 9, job.stderr()
    assert "is damaged" not in job.stderr()
    tally["kills"] += 1
    tally["in mid-write"] += any([*folder.glob(".*.partial"), *folder.glob(".*.discarded")])
    assert_whole_checkpoints(job.output)
    if (folder / "model.safetensors").exists():
        assert job.output.weights()
    return False


@pytest.mark.parametrize(("task", "background"), CASES)
def test_killed_runs_end_as_the_unbroken_one(task, background, tmp_path):
    keys = tiny_job(task, tmp_path) | {"num_train_epochs": 4, "save_steps": 2, "eval_steps": 5}
    keys |= {"save_in_background": background}
    unbroken = train(keys, tmp_path / "unbroken", RANKS)
    last = unbroken.folder / "checkpoint-24" / "optimizer.safetensors"
    draw, tally = random.Random(f"{task} {background}"), Counter()
    while tally["kills"] < KILLS_PER_CASE:
        folder = tmp_path / f"run-{tally['runs']}"
        while not run_once(keys, folder, draw, tally):
            pass
        tally["runs"] += 1
        assert_identical_runs(Output(folder), unbroken)
        assert (folder / last.relative_to(unbroken.folder)).read_bytes() == last.read_bytes()
    print(dict(tally))

"""Signals and closed pipes at random moments. LOCKSTEP_KILLS sets the number of rounds."""

import contextlib
import os
import random
import signal
import time
from collections import Counter

import psutil
import pytest

from support.faults import fault, running
from support.outcomes import assert_identical_runs, assert_whole_checkpoints
from support.runs import Output, train
from support.tiny import tiny_job

CASES = [
    ("causal_lm", {"save_in_background": False}, 2),
    ("causal_lm", {"save_in_background": True}, 2),
    ("cross_encoder", {"save_in_background": False}, 2),
    ("cross_encoder", {"save_in_background": True}, 2),
    ("causal_lm", {"save_in_background": True}, 1),
    ("causal_lm", {"shard_model": True}, 2),
    ("cross_encoder", {"shard_model": True, "max_shard_size": "30KB"}, 2),
]
ROUNDS_PER_CASE = -(-int(os.environ.get("LOCKSTEP_KILLS", "28")) // len(CASES))
# They take turns. None only closes the log's pipe, which half of the other rounds do too.
SIGNALS = [signal.SIGKILL, signal.SIGHUP, signal.SIGINT, None, signal.SIGKILL]
# Slows the saves down, so that many rounds hit one.
SLOW_DISK = fault("slow", "@(sync|rename) *", value=3000)


def disturb(job, ranks, number, draw):
    """Returns whether the job had begun to train.

    The delay counts from a log line, so that the moments are spread alike on any machine.
    """
    victim, starting = draw.randrange(ranks), draw.random() < 0.1
    steps, delay = draw.randint(0, 8), draw.uniform(0, 0.5 if starting else 0.05)
    to_launcher = ranks == 1 or (number != signal.SIGKILL and draw.random() < 0.5)
    job.wait_for(lambda: ranks == 1 or victim in job.ranks())
    if not starting:
        job.wait_for(lambda: "Plan" in job.stderr() and job.stderr().count(" lr ") >= steps)
    time.sleep(delay)
    if number is None or draw.random() < 0.5:
        job.reader.kill()
    with contextlib.suppress(psutil.NoSuchProcess, KeyError):
        if number is not None:
            (job.process if to_launcher else job.ranks()[victim]).send_signal(number)
    return not starting


def assert_nothing_is_damaged(output):
    assert_whole_checkpoints(output)
    if output.has_weights():
        assert output.weights()


def run_once(keys, folder, ranks, draw, tally):
    """Returns whether the job finished."""
    number, training = None, False
    with running(keys, folder, ranks, SLOW_DISK, piped=True) as job:
        if tally["rounds"] < ROUNDS_PER_CASE:
            number = SIGNALS[tally["rounds"] % len(SIGNALS)]
            training = disturb(job, ranks, number, draw)
            # A signal that came after the end is no round.
            if number is None or job.exit_code() != 0:
                tally.update(["rounds", number.name if number else "closed pipe"])
        code = job.exit_code()
    assert "is damaged" not in job.stderr()
    if code == 0:
        return True
    assert number is not None, job.stderr()
    if code == 75:
        assert job.output.checkpoints()[-1] == job.output.summary()["steps"]
        assert number != signal.SIGKILL
    else:
        assert code in (-number, 128 + number), job.stderr()
        assert number == signal.SIGKILL or not training, job.stderr()
    tally["in mid-write"] += any([*folder.glob(".*.partial"), *folder.glob(".*.discarded")])
    assert_nothing_is_damaged(job.output)
    return False


@pytest.mark.parametrize(("task", "more", "ranks"), CASES, ids=str)
def test_killed_runs_end_as_the_unbroken_one(task, more, ranks, tmp_path):
    keys = tiny_job(task, tmp_path) | {"num_train_epochs": 4, "save_steps": 2, "eval_steps": 5}
    keys |= more
    unbroken = train(keys, tmp_path / "unbroken", ranks)
    last = unbroken.folder / "checkpoint-24" / "optimizer.safetensors"
    draw, tally = random.Random(f"{task} {more}"), Counter()
    while tally["rounds"] < ROUNDS_PER_CASE:
        folder = tmp_path / f"run-{tally['runs']}"
        while not run_once(keys, folder, ranks, draw, tally):
            pass
        tally["runs"] += 1
        assert_identical_runs(Output(folder), unbroken)
        assert (folder / last.relative_to(unbroken.folder)).read_bytes() == last.read_bytes()
    print(dict(tally))

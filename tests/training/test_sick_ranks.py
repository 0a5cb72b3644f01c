"""Ranks that are busy, slow, hung, dead or wrong."""

import signal
import socket
import time
from pathlib import Path

import pytest

from support.faults import fault, running
from support.outcomes import assert_whole_checkpoints, both_tasks, checkpoint, the_error
from support.tiny import tiny_job

HOST = socket.gethostname()
TIMEOUT = 4
ENDLESS = {"max_steps": 1_000_000, "eval_strategy": "no", "save_steps": 2}


def assert_rank_1_sleeps_past_the_timeout(job, until):
    job.wait_for_log("step 1/")
    rank = job.ranks()[1]
    start, busy = time.monotonic(), sum(rank.cpu_times()[:2])
    job.wait_for_log(until)
    waited = time.monotonic() - start
    assert waited > TIMEOUT
    assert sum(rank.cpu_times()[:2]) - busy < waited / 4
    assert job.exit_code() == 0, job.stderr()


def test_waiting_ranks_sleep_through_a_long_evaluation(tmp_path):
    keys = tiny_job("cross_encoder", tmp_path, rows=8, held_out=120) | {"max_steps": 1}
    keys |= {"ddp_timeout": TIMEOUT, "per_device_eval_batch_size": 1, "max_train_score_samples": 0}
    with running(keys, tmp_path / "out", 2, fault("slow", "allocate", value=1000)) as job:
        assert_rank_1_sleeps_past_the_timeout(job, "validation: ")
    assert "eval_on_all_ranks splits it among all ranks" in job.stderr()


@pytest.mark.parametrize("background", [False, True])
def test_waiting_ranks_sleep_through_a_long_save(background, tmp_path):
    keys = tiny_job("causal_lm", tmp_path) | {"max_steps": 1, "ddp_timeout": TIMEOUT}
    slow = fault("slow", "sync */.checkpoint-1.partial/*", value=750_000)
    with running(keys | {"save_in_background": background}, tmp_path / "out", 2, slow) as job:
        assert_rank_1_sleeps_past_the_timeout(job, "Saved ")


def test_training_continues_during_a_background_save(tmp_path):
    keys = tiny_job("causal_lm", tmp_path) | ENDLESS | {"save_in_background": True}
    stuck = fault("hang", "write */.checkpoint-2.partial/model.safetensors")
    with running(keys, tmp_path / "out", env=stuck) as job:
        job.wait_for_log("step 4/")
        assert job.output.checkpoints() == []


@pytest.mark.parametrize(
    ("task", "rank", "calls", "at"),
    [
        ("causal_lm", 1, "allocate", 3000),
        ("cross_encoder", 0, "write */.checkpoint-4.partial/optimizer.safetensors", 5),
    ],
    ids=["in a step", "in a save"],
)
def test_a_hung_rank_is_named_and_ends_the_job(task, rank, calls, at, tmp_path):
    keys = tiny_job(task, tmp_path) | ENDLESS | {"ddp_timeout": TIMEOUT}
    hang = fault("hang", calls, at, rank=rank)
    with running(keys | {"save_in_background": False}, tmp_path / "out", 2, hang) as job:
        job.wait_for_log("step 2/")
        assert job.exit_code() == 1
    assert f"ddp_timeout ({TIMEOUT} s): rank {rank} on {HOST} hung" in the_error(job.stderr())
    assert job.output.checkpoints()
    assert_whole_checkpoints(job.output)


@both_tasks
def test_a_dead_rank_is_named_and_ends_the_job(task, tmp_path):
    with running(tiny_job(task, tmp_path) | ENDLESS, tmp_path / "out", 2) as job:
        job.wait_for_log("step 3/")
        job.ranks()[1].kill()
        assert job.exit_code() == 128 + signal.SIGKILL
    assert "rank 1" in job.stderr().split(" left\n")[-1]


def test_a_steadily_slower_rank_is_named(tmp_path):
    keys = tiny_job("causal_lm", tmp_path, rows=256) | ENDLESS | {"global_batch_size": 256}
    with running(keys | {"save_steps": -1}, tmp_path / "out", 2) as job:
        job.wait_for_log("step 1/")
        rank = job.ranks()[1]

        def throttle():
            rank.suspend()
            time.sleep(0.015)
            rank.resume()
            return f"WARNING: rank 1 on {HOST} is steadily" in job.stderr()

        assert job.wait_for(throttle)


def overwrite_memory(pid, old, new):
    """Overwrites every occurrence of those bytes in the process's private memory."""
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            addresses, access, _, _, _, *name = line.split()
            if access == "rw-p" and name in ([], ["[heap]"]):
                begin, end = (int(address, 16) for address in addresses.split("-"))
                memory.seek(begin)
                heap = memory.read(end - begin)
                at = -1
                while (at := heap.find(old, at + 1)) >= 0:
                    memory.seek(begin + at)
                    memory.write(new)


def test_a_rank_whose_weights_went_wrong_is_named_and_nothing_is_saved(tmp_path):
    # No example reaches the last position, so without weight decay its row never changes.
    keys = tiny_job("causal_lm", tmp_path) | ENDLESS | {"weight_decay": 0, "save_total_limit": 0}
    keys |= {"shard_optimizer": False, "devices": "cpu"}
    with running(keys, tmp_path / "out", 2) as job:
        job.wait_for_log("Saved ")
        row = checkpoint(job.output, 2).weights()["transformer.wpe.weight"][-1]
        rank = job.ranks()[1]
        try:
            overwrite_memory(rank.pid, row.tobytes(), (-row).tobytes())
        except PermissionError:
            pytest.skip("writing to a child's memory is not permitted")
        assert job.exit_code() == 1
    assert f"rank 1 on {HOST} has different weights from rank 0" in the_error(job.stderr())
    assert job.output.checkpoints()[-1] < job.output.rows("loss")[-1]["step"]

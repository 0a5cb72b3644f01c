"""A failing write, sync or rename never loses an older checkpoint or output_dir's model."""

import errno
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.faults import METRICS_ROW, fault, train_and_stop
from support.outcomes import (
    assert_identical_runs,
    assert_whole_checkpoints,
    checkpoint,
    log_of,
    the_error,
)
from support.runs import Output, run, train
from support.tiny import tiny_job

# Every call except appends to logs, whose failure never ends a run.
SAVE_CALLS = "@(write */out/*.partial*|sync */out*|rename */out/*)"


@dataclass(frozen=True)
class LastStep:
    """A run with one step to go, whose save then replaces the best model and rotates."""

    job: dict
    ranks: int
    before: Output
    after: Output
    # The calls of that save, by their number in the run.
    calls: dict[int, str]

    def take(self, folder, action, at, value, expect):
        shutil.copytree(self.before.folder, folder / "out")
        env = fault(action, SAVE_CALLS, at, value)
        return train(self.job, folder / "out", self.ranks, env=env, expect=expect)

    def numbers(self, text):
        return [number for number, call in self.calls.items() if text in call]

    def assert_nothing_is_lost(self, output):
        assert_whole_checkpoints(output)
        assert output.checkpoints() in ([1, 2], [1, 2, 3], [2, 3])
        assert output.weight_bytes() in (self.before.weight_bytes(), self.after.weight_bytes())


def last_step(folder, task, ranks, background):
    job = tiny_job(task, folder, rows=8) | {"max_steps": 3, "metric_for_best_model": "loss"}
    job |= {"validation_file": job["train_file"], "learning_rate": 1e-4, "dropout": 0}
    kill = fault("signal", METRICS_ROW, 5, signal.SIGKILL)
    foreground = job | {"save_in_background": False}
    before = train(foreground, folder / "before", ranks, env=kill, expect=None)
    assert before.checkpoints() == [1, 2]

    job |= {"save_in_background": background}
    watch = fault("none", SAVE_CALLS, trace=folder / "trace")
    after = train(job, shutil.copytree(before.folder, folder / "out"), ranks, env=watch)
    assert (after.checkpoints(), after.summary()["best_step"]) == ([2, 3], 3)
    calls = (folder / "trace").read_text().splitlines()
    first = calls.index(f"sync {after.folder}/metrics.jsonl")
    return LastStep(job, ranks, before, after, dict(list(enumerate(calls, 1))[first:]))


@pytest.fixture(scope="module")
def in_background(tmp_path_factory):
    step = last_step(tmp_path_factory.mktemp("background"), "causal_lm", 1, True)
    assert {call.split()[0] for call in step.calls.values()} == {"write", "sync", "rename"}
    return step


@pytest.fixture(scope="module")
def streaming(tmp_path_factory):
    """Rank 0 writes the other rank's shards as they arrive."""
    return last_step(tmp_path_factory.mktemp("streaming"), "cross_encoder", 2, False)


def fail_once(step, number, folder):
    output = step.take(folder, "fail_once", number, errno.EIO, expect=0)
    assert "Input/output error; trying again" in log_of(output), step.calls[number]
    assert_whole_checkpoints(output)
    assert output.checkpoints() == [2, 3], step.calls[number]
    assert_identical_runs(output, step.after)


def fail_permanently(step, number, folder):
    output = step.take(folder, "fail", number, errno.EDQUOT, expect=1)
    message = the_error(log_of(output))
    assert "Disk quota exceeded" in message and "same command" in message, step.calls[number]
    step.assert_nothing_is_lost(output)
    assert not list(output.folder.glob(".*.partial")), step.calls[number]
    return output


@pytest.mark.parametrize("check", [fail_once, fail_permanently])
def test_each_call_of_a_save_may_fail(in_background, check, tmp_path):
    # In parallel, as the runs mostly sleep between retries.
    with ThreadPoolExecutor(6 if check is fail_permanently else 1) as pool:
        list(pool.map(lambda n: check(in_background, n, tmp_path / str(n)), in_background.calls))


def test_a_write_may_fail_while_another_rank_is_sending(streaming, tmp_path):
    writes = streaming.numbers("optimizer.safetensors")
    fail_once(streaming, writes[0], tmp_path / "first")
    fail_once(streaming, writes[len(writes) // 2], tmp_path / "middle")
    output = fail_permanently(streaming, writes[len(writes) // 2], tmp_path / "for good")
    assert_identical_runs(train(streaming.job, output.folder, 2), streaming.after)


def test_a_kill_on_either_side_of_each_rename_loses_nothing(in_background, tmp_path):
    step = in_background
    for number in [n + after for n in step.numbers("rename ") for after in (0, 1)]:
        output = step.take(tmp_path / str(number), "signal", number, signal.SIGKILL, expect=-9)
        step.assert_nothing_is_lost(output)
        assert_identical_runs(train(step.job, output.folder), step.after)
        assert output.checkpoints() == [2, 3]
        assert not [*output.folder.glob(".*.partial"), *output.folder.glob(".*.discarded")]


def test_an_old_checkpoint_that_cannot_be_deleted_does_not_end_the_run(tmp_path):
    # As on NFS while somebody has one of its files open.
    job = tiny_job("causal_lm", tmp_path) | {"max_steps": 3, "save_steps": 1, "save_total_limit": 1}
    busy = fault("fail", "remove */.checkpoint-1.discarded", value=errno.EBUSY)
    train(job | {"max_minutes": 1e-6}, tmp_path / "out", expect=75)
    train(job | {"max_minutes": 1e-6}, tmp_path / "out", env=busy, expect=75)
    output = train(job, tmp_path / "out", env=busy)
    assert output.checkpoints() == [3]
    assert (output.folder / ".checkpoint-1.discarded").exists()


def test_a_row_that_cannot_be_written_is_written_later(tmp_path):
    full = fault("fail_once", METRICS_ROW, 2, errno.ENOSPC)
    output = train(tiny_job("causal_lm", tmp_path) | {"max_steps": 4}, tmp_path / "out", env=full)
    assert "No space left on device; training continues" in log_of(output)
    assert [row["step"] for row in output.rows("loss")] == [1, 2, 3, 4]


@pytest.fixture
def small_disk(tmp_path):
    """A 4 MB file system, mounted in a namespace that ends with the test."""
    (tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=4m tmpfs "$0" && echo mounted && read -r _'
    command = ["unshare", "--mount", "sh", "-c", script, tmp_path / "disk"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("mounting a file system is not permitted")
        yield Path(f"/proc/{holder.pid}/root{tmp_path}/disk")


@pytest.mark.cluster
def test_a_full_file_system_loses_no_checkpoint(small_disk, tmp_path):
    job = tiny_job("causal_lm", tmp_path) | {"save_steps": 2, "cache_dir": tmp_path / "cache"}
    output = train_and_stop(job, small_disk / "out", rows=4, ranks=2)
    size = len(checkpoint(output, 4).weight_bytes())
    filler = small_disk / "filler"
    filler.write_bytes(bytes(shutil.disk_usage(small_disk).free - 2 * size))

    train(job, output.folder, 2, expect=1)
    assert "No space left on device" in the_error(log_of(output))
    assert output.checkpoints() == [2, 4]
    assert_whole_checkpoints(output)
    filler.unlink()
    assert_identical_runs(train(job, output.folder, 2), train(job, tmp_path / "unbroken", 2))


@pytest.mark.cluster
def test_the_plan_warns_of_a_disk_that_is_too_small(small_disk, tmp_path):
    job = tiny_job("causal_lm", tmp_path) | {"save_steps": 2, "cache_dir": tmp_path / "cache"}
    files = train(job | {"max_steps": 1}, tmp_path / "one").folder.rglob("*.safetensors")
    first_save = sum(file.stat().st_size for file in files)

    def warnings_with(free):
        (small_disk / "filler").write_bytes(b"")
        (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - int(free)))
        return run(job | {"output_dir": small_disk / "runs" / "out", "dry_run": True}).stderr

    assert "WARNING: there is no room for the first save" in warnings_with(0.9 * first_save)
    assert "WARNING: the run may take" in warnings_with(1.1 * first_save)
    assert "WARNING" not in warnings_with(4 * first_save)


def test_a_file_system_without_fsync_takes_checkpoints(tmp_path):
    unsupported = fault("fail", "sync *", value=errno.ENOSYS)
    output = train(
        tiny_job("causal_lm", tmp_path) | {"max_steps": 2}, tmp_path / "out", env=unsupported
    )
    assert output.checkpoints() == [2]
    assert_whole_checkpoints(output)

"""A run that was stopped, killed or moved ends the same as an uninterrupted run."""

import json
import shutil
import signal
from pathlib import Path

import pytest
import xxhash

from support.faults import METRICS_ROW, fault, train_and_stop
from support.outcomes import (
    ON_ANY_RANKS,
    assert_close_runs,
    assert_identical_runs,
    both_tasks,
    checkpoint,
    contents,
    log_of,
    require_devices,
    the_error,
    without_touching,
)
from support.runs import Output, run, train
from support.tiny import text_rows, tiny_job, write_jsonl

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"


@pytest.mark.gpu
@both_tasks
@pytest.mark.parametrize("ranks", [1, 2])
def test_resuming_within_an_epoch_and_at_its_end_changes_no_bit(task, ranks, tmp_path):
    require_devices(ranks)
    job = tiny_job(task, tmp_path) | {"warmup_steps": 5, "logging_steps": 2}
    # Rows of steps 1, 2 and 4; then of step 6, which ends the epoch.
    train_and_stop(job, tmp_path / "out", rows=3, ranks=ranks)
    train_and_stop(job, tmp_path / "out", rows=1, ranks=ranks)
    resumed = train(job, tmp_path / "out", ranks)
    assert log_of(resumed).count("\n  resuming ") == 2
    assert_identical_runs(resumed, train(job, tmp_path / "unbroken", ranks))


@pytest.mark.gpu
@both_tasks
def test_a_job_moves_from_four_ranks_to_one_and_then_three(task, tmp_path):
    require_devices(4)
    job = tiny_job(task, tmp_path) | ON_ANY_RANKS | {"warmup_ratio": 0.2}
    expected = train(job, tmp_path / "unbroken")
    # From here on the checkpoint has to supply the global batch.
    job |= {"global_batch_size": None, "per_device_train_batch_size": 2}
    train_and_stop(job, tmp_path / "out", rows=4, ranks=4)
    train_and_stop(job | {"gradient_checkpointing": True}, tmp_path / "out", rows=6)
    moved = train(job | {"shard_optimizer": False, "save_steps": 5}, tmp_path / "out", 3)
    assert_close_runs(moved, expected)
    assert moved.summary()["global_batch_size"] == 8


@pytest.fixture(scope="module")
def killed_run(tmp_path_factory):
    """A job, its uninterrupted run, and a run that was killed after step 5."""
    folder = tmp_path_factory.mktemp("killed")
    job = tiny_job("causal_lm", folder) | {"save_steps": 2, "save_in_background": False}
    kill = fault("signal", METRICS_ROW, 6, signal.SIGKILL)
    killed = train(job, folder / "killed", env=kill, expect=-signal.SIGKILL)
    assert killed.checkpoints() == [2, 4]
    return job, train(job, folder / "unbroken"), killed


@pytest.fixture
def killed(killed_run, tmp_path):
    """The same, with a copy of the killed run."""
    job, unbroken, original = killed_run
    return job, unbroken, Output(shutil.copytree(original.folder, tmp_path / "out"))


def truncate(path):
    path.write_bytes(path.read_bytes()[:-100])


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("damage", "name"),
    [
        (truncate, "model.safetensors"),
        (flip_a_bit, "optimizer.safetensors"),
        (flip_a_bit, "checkpoint.json"),
        (Path.unlink, "config.json"),
    ],
)
def test_a_damaged_checkpoint_is_skipped(killed, damage, name):
    job, unbroken, output = killed
    damage(checkpoint(output, 4).folder / name)
    with (output.folder / "metrics.jsonl").open("a") as rows:
        rows.write('{"step":6,"lo')
    assert_identical_runs(train(job, output.folder), unbroken)
    assert f"WARNING: {checkpoint(output, 4).folder} is damaged ({name} " in log_of(output)
    assert "after step 2" in log_of(output)
    assert (output.folder / "damaged-checkpoint-4").is_dir()


def refusal(job, output):
    keys = job | {"cache_dir": output.folder.parent / "cache"}
    return the_error(without_touching(output.folder, keys, expect=2))


def test_a_checkpoint_of_a_later_format_is_refused_and_kept(killed):
    job, _, output = killed
    record = checkpoint(output, 4).folder / "checkpoint.json"
    seal = ',\n  "checksum": "'
    body = record.read_text().rsplit(seal, 1)[0].replace('"format": 1', '"format": 99')
    record.write_text(f'{body}{seal}{xxhash.xxh3_128_hexdigest(body.encode())}"\n}}\n')
    assert "has format 99" in refusal(job, output)


def test_a_named_checkpoint_must_be_complete_and_of_this_job(killed, tmp_path):
    job, _, output = killed
    job = job | {"resume_from_checkpoint": checkpoint(output, 4).folder}
    elsewhere = Output(tmp_path / "elsewhere")
    assert "seed (42 there, 7 here)" in refusal(job | {"seed": 7}, elsewhere)
    truncate(checkpoint(output, 4).folder / "optimizer.safetensors")
    assert "is not a complete checkpoint" in refusal(job, elsewhere)
    assert not elsewhere.folder.exists()


def test_a_named_checkpoint_is_only_where_the_run_starts(killed):
    job, unbroken, output = killed
    job = job | {"resume_from_checkpoint": checkpoint(output, 2).folder}
    assert train_and_stop(job, output.folder, rows=1).checkpoints() == [2, 3]
    assert_identical_runs(train(job, output.folder), unbroken)
    assert "resuming     after step 3" in log_of(output)
    assert f"discards the checkpoints in {output.folder} of steps 4\n" in log_of(output)
    assert Output(output.folder / "replaced").checkpoints() == [4]


def test_a_checkpoint_resumes_into_another_folder(killed, tmp_path):
    job, unbroken, output = killed
    before = contents(output.folder)
    moved = train(job | {"resume_from_checkpoint": checkpoint(output, 4).folder}, tmp_path / "new")
    assert moved.series() == unbroken.series()[4:]
    assert moved.weight_bytes() == unbroken.weight_bytes()
    assert contents(output.folder) == before


def test_resume_from_checkpoint_false_starts_over(killed):
    job, unbroken, output = killed
    assert_identical_runs(train(job | {"resume_from_checkpoint": False}, output.folder), unbroken)
    assert "\n  resuming " not in log_of(output)


@pytest.mark.parametrize("key", ["train_file", "validation_file"])
def test_changed_data_is_refused(key, tmp_path):
    job = tiny_job("causal_lm", tmp_path)
    output = train_and_stop(job, tmp_path / "out", rows=2)
    rows = job[key].read_text().count("\n")
    write_jsonl(job[key], text_rows(rows, seed=3))
    message = refusal(job | {"overwrite_output_dir": True}, output)
    assert f"the data in {key}" in message and "has changed" in message


def test_a_checkpoint_of_format_1_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FORMAT_1, tmp_path / "copy"))
    run({"devices": "cpu", "cache_dir": tmp_path / "cache"}, command="job.yaml")
    output = Output(Path("run"))
    recorded = json.loads(Path("unbroken.json").read_text())
    assert [row["step"] for row in output.rows("loss")] == list(range(5, 13))
    assert output.series() == pytest.approx(recorded["loss"][4:], rel=1e-4)
    assert output.series("eval_loss") == pytest.approx(recorded["eval_loss"][1:], rel=1e-4)


@pytest.mark.parametrize("name", ["lora", "lora-fp16", "adamw-8bit", "adafactor", "cross-encoder"])
def test_the_first_releases_other_kinds_of_run_resume(name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(f"{FORMAT_1}-options", tmp_path / "copy"))
    run({"devices": "cpu", "cache_dir": tmp_path / "cache"}, command=f"{name}.yaml")
    output = Output(Path(name))
    recorded = json.loads(Path("unbroken.json").read_text())[name]
    # One rounding of fp16, as its sums need not be made in the same order.
    tolerance = 2**-11 if name == "lora-fp16" else 1e-4
    assert output.series() == pytest.approx(recorded["loss"][4:], rel=tolerance)
    assert output.series("eval_loss") == pytest.approx(recorded["eval_loss"][1:], rel=tolerance)

"""output_dir is removed, taken by another job or damaged, and no finished step is lost."""

import errno
import json
import shutil
import signal

import psutil
import pytest

from support.faults import METRICS_ROW, fault, running
from support.outcomes import (
    assert_identical_runs,
    assert_whole_checkpoints,
    checkpoint,
    contents,
    log_of,
    the_error,
    without_touching,
)
from support.runs import Output, run, train
from support.tiny import starting_from, tiny_job


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """A job and its run."""
    folder = tmp_path_factory.mktemp("unbroken")
    job = tiny_job("causal_lm", folder) | {"cache_dir": folder / "cache"}
    return job, train(job, folder / "out")


def disturbed(job, folder, disturb, calls=METRICS_ROW, at=9, ranks=1, then=signal.SIGCONT):
    """Runs `disturb` while rank 0 is suspended at that call. Returns the exit code and the log."""
    with running(job, folder, ranks, fault("signal", calls, at, signal.SIGSTOP)) as first:
        assert first.wait_for(lambda: ranks == 1 or 0 in first.ranks())
        root = first.ranks()[0] if ranks > 1 else psutil.Process(first.process.pid)
        assert first.wait_for(lambda: root.status() == psutil.STATUS_STOPPED)
        disturb()
        root.send_signal(then)
        root.resume()
        return first.exit_code(), first.stderr()


def empty(folder):
    for path in folder.glob("[!.]*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


@pytest.mark.parametrize(
    ("remove", "calls", "at"),
    [
        (shutil.rmtree, METRICS_ROW, 9),
        (empty, METRICS_ROW, 9),
        (shutil.rmtree, "write */.checkpoint-12.partial/model.safetensors", 1),
        (shutil.rmtree, "sync */.model.safetensors.partial", 3),
    ],
    ids=["removed", "emptied", "during a save", "during the last save"],
)
def test_a_folder_that_is_gone_is_made_again(unbroken, remove, calls, at, tmp_path):
    job, expected = unbroken
    job = job | {"save_in_background": calls != METRICS_ROW}
    output = Output(tmp_path / "out")
    code, log = disturbed(job, output.folder, lambda: remove(output.folder), calls, at)
    assert code == 0 and "so it is made again" in log, log
    assert_identical_runs(output, expected)
    assert "step 1/18" in log_of(output) and output.checkpoints()[-1] == 18
    assert_whole_checkpoints(output)
    assert "already finished" in run(job | {"output_dir": output.folder}).stderr


@pytest.mark.parametrize(("ranks", "then"), [(1, signal.SIGCONT), (2, signal.SIGUSR1)])
def test_a_job_whose_folder_was_taken_saves_beside_it(unbroken, ranks, then, tmp_path):
    job, expected = unbroken
    job = job | {"save_in_background": False}
    folder, beside, theirs = tmp_path / "out", Output(tmp_path / "out-recovered"), {}

    def take_over():
        shutil.rmtree(folder)
        theirs.update(contents(train(job | {"seed": 7}, folder).folder))

    code, log = disturbed(job, folder, take_over, ranks=ranks, then=then)
    assert contents(folder) == theirs
    assert str(beside.folder) in log.split(" left\n")[-1].split("------")[0].splitlines()[-1], log
    assert code == (0 if then == signal.SIGCONT else 75)
    assert train(job, beside.folder).series() == pytest.approx(expected.series(), rel=1e-4)


@pytest.mark.parametrize(
    "file", [".checkpoint-12.partial/optimizer.safetensors", ".model.safetensors.partial"]
)
def test_a_save_under_way_replaces_nothing_of_a_job_that_no_lock_kept_out(unbroken, file, tmp_path):
    job, folder = unbroken[0] | {"save_in_background": False}, tmp_path / "out"

    def take_over():
        record = json.loads((folder / "run.json").read_text())
        (folder / "run.json").write_text(json.dumps(record | {"launch": "another"}))

    code, _ = disturbed(job, folder, take_over, f"sync */{file}", 1)
    assert code == 0 and not (folder / file.split("/")[0][1:].removesuffix(".partial")).exists()
    assert_identical_runs(Output(tmp_path / "out-recovered"), unbroken[1])


def test_a_best_model_that_went_with_the_folder_gives_way_to_the_next(unbroken, tmp_path):
    job = unbroken[0] | {"greater_is_better": True, "save_in_background": False}
    output = Output(tmp_path / "out")
    code, log = disturbed(job, output.folder, lambda: shutil.rmtree(output.folder))
    assert code == 0 and "of step 6, went with the folder" in log
    assert output.summary()["best_step"] == 12
    assert output.weight_bytes() == checkpoint(unbroken[1], 12).weight_bytes()


def test_a_stop_after_the_folder_has_gone_during_scoring_trains_nothing_again(tmp_path):
    job = tiny_job("cross_encoder", tmp_path, rows=600) | {
        "max_steps": 2,
        "save_in_background": False,
    }
    folder = tmp_path / "out"
    watch = fault("none", "allocate", trace=tmp_path / "trace")
    expected = train(job | {"max_train_score_samples": 0}, tmp_path / "unscored", env=watch)
    scoring = (tmp_path / "trace").read_text().count("\n") + 10
    disturbed(job, folder, lambda: shutil.rmtree(folder), "allocate", scoring, then=signal.SIGUSR1)
    output = train(job, folder)
    assert "so it is made again" in log_of(output) and log_of(output).count("step 1/2") == 1
    assert output.weight_bytes() == expected.weight_bytes()


@pytest.mark.parametrize(
    ("at", "hint"),
    [("6", "There is no checkpoint"), ("12", "checkpoint-6; the same command resumes from it")],
)
def test_a_failed_save_names_the_checkpoint_or_says_there_is_none(unbroken, at, hint, tmp_path):
    full = fault("fail", f"write */.checkpoint-{at}.partial/*", value=errno.ENOSPC)
    assert hint in the_error(log_of(train(unbroken[0], tmp_path / "out", env=full, expect=1)))


def cut_off(file):
    file.write_bytes(file.read_bytes()[:-100])


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ({}, "model.safetensors"),
        ({"greater_is_better": True}, "model.safetensors"),
        ({"eval_strategy": "no"}, "tokenizer.json"),
        ({"lora_rank": 2}, "model.safetensors"),
        ({"lora_rank": 2}, "adapter/adapter_model.safetensors"),
    ],
)
def test_a_finished_model_that_is_cut_off_is_restored(unbroken, keys, name, tmp_path):
    job = starting_from(unbroken[0], unbroken[1].folder) | keys
    file = train(job, tmp_path / "out").folder / name
    whole = file.read_bytes()
    cut_off(file)
    output = train(job, tmp_path / "out")
    assert file.read_bytes() == whole
    assert output.summary()["status"] == "finished" and log_of(output).count("step 18/18") == 1


@pytest.mark.parametrize("gone", [[6], [6, 18]])
def test_without_its_checkpoint_it_is_an_error(unbroken, gone, tmp_path):
    job = unbroken[0] | {"greater_is_better": True}
    output = train(job, tmp_path / "out")
    cut_off(output.folder / "model.safetensors")
    for step in gone:
        shutil.rmtree(checkpoint(output, step).folder)
    stderr = without_touching(output.folder, job, 2)
    assert "model.safetensors" in stderr and "restore" in the_error(stderr)

"""What the loop decides: when to evaluate, save, skip and stop, and which model to keep."""

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from support.faults import train_and_stop
from support.outcomes import (
    assert_identical_runs,
    both_tasks,
    checkpoint,
    log_of,
    require_devices,
    the_error,
)
from support.runs import run, train
from support.tiny import tiny_job, write_jsonl


@both_tasks
def test_a_run_shorter_than_its_intervals_evaluates_and_saves(task, tmp_path):
    intervals = dict.fromkeys(["eval_steps", "save_steps", "logging_steps"], 10_000)
    output = train(tiny_job(task, tmp_path) | intervals | {"max_steps": 7}, tmp_path / "out")
    assert [row["step"] for row in output.rows("loss")] == [1, 7]
    assert [row["step"] for row in output.rows("eval_loss")] == [7]
    assert output.weight_bytes() == checkpoint(output, 7).weight_bytes()


def test_the_end_token_is_learned_when_it_is_also_the_pad_token(tmp_path):
    rows = write_jsonl(tmp_path / "two.jsonl", [{"text": "red fox"}, {"text": "blue ship sails"}])
    job = tiny_job("causal_lm", tmp_path) | {"train_file": rows, "eval_strategy": "no"}
    job |= {"eos_token": "<end>", "pad_token": "<end>", "dropout": 0, "learning_rate": 1e-2}
    output = train(job | {"max_steps": 80, "save_strategy": "no"}, tmp_path / "out")
    asked = {"model_name_or_path": output.folder, "prompt": "red", "max_new_tokens": 40}
    assert run(asked, command="generate").stdout == " fox\n"


def early_best(task, folder):
    """Trains on its validation data with higher loss as better, so the best model comes early."""
    job = tiny_job(task, folder, rows=8) | {"metric_for_best_model": "loss", "dropout": 0}
    job |= {"greater_is_better": True, "validation_file": job["train_file"], "learning_rate": 1e-4}
    return job | {"max_steps": 9, "eval_steps": 2, "save_steps": 1, "save_total_limit": 1}


@both_tasks
def test_the_best_and_the_newest_checkpoint_both_survive(task, tmp_path):
    output = train(early_best(task, tmp_path), tmp_path / "out")
    assert output.checkpoints() == [2, 9]
    assert output.weight_bytes() == checkpoint(output, 2).weight_bytes()
    summary, first = output.summary(), output.series("eval_loss")[0]
    assert (summary["best_step"], summary["best_metric"], summary["eval_loss"]) == (2, first, first)


def test_the_last_model_is_kept_when_the_best_is_not_wanted(tmp_path):
    job = early_best("causal_lm", tmp_path) | {"load_best_model_at_end": False}
    output = train(job | {"save_total_limit": 3}, tmp_path / "out")
    assert output.checkpoints() == [2, 8, 9]
    assert output.weight_bytes() == checkpoint(output, 9).weight_bytes()
    assert output.summary()["eval_loss"] == output.series("eval_loss")[-1]


@pytest.mark.gpu
@both_tasks
def test_all_ranks_stop_early_together_and_patience_survives_a_resume(task, tmp_path):
    require_devices(3)
    job = early_best(task, tmp_path) | {"early_stopping_patience": 2}
    train_and_stop(job, tmp_path / "out", rows=6)  # The evaluation of step 4.
    output = train(job, tmp_path / "out", 3)
    summary = output.summary()
    assert (summary["status"], summary["stopped_early"]) == ("finished", True)
    assert (summary["steps"], summary["best_step"]) == (6, 2)
    assert output.weight_bytes() == checkpoint(output, 2).weight_bytes()


def test_a_best_model_that_was_deleted_is_restored_on_resume(tmp_path):
    job = early_best("causal_lm", tmp_path)
    stopped = train_and_stop(job, tmp_path / "out", rows=7)
    (stopped.folder / "model.safetensors").unlink()
    assert_identical_runs(train(job, stopped.folder), train(job, tmp_path / "unbroken"))


@pytest.fixture(scope="module", params=["causal_lm", "cross_encoder"])
def overflowing(request, tmp_path_factory):
    """Makes jobs whose model overflows only on long examples, which occur in the given steps."""
    folder = tmp_path_factory.mktemp("overflowing")
    job = tiny_job(request.param, folder)
    model = train(job | {"max_steps": 1}, folder / "model")
    weights = model.weights()
    [positions] = [name for name in weights if "wpe" in name or "position_embeddings" in name]
    weights[positions][25] = np.float32(3e38)
    save_file(weights, model.folder / "model.safetensors", {"format": "pt"})
    job |= dict.fromkeys(["model_type", "config_overrides", "tokenizer_name", "validation_file"])
    job |= {"model_name_or_path": model.folder, "eval_strategy": "no", "shuffle": False}
    job |= {"global_batch_size": 2, "num_train_epochs": 1, "save_steps": 1, "save_total_limit": 0}

    def make(path, steps, bad_steps):
        rows = []
        for step in range(1, steps + 1):
            for text in ("red fox", "old ship " * (15 if step in bad_steps else 1)):
                rows.append({"text": text, "a": text, "b": "stone", "label": 1})
        return job | {"train_file": write_jsonl(path / "rows.jsonl", rows)}

    return make


@pytest.mark.gpu
def test_all_ranks_skip_a_step_that_overflows_on_one(overflowing, tmp_path):
    require_devices(2)
    # More than ten in all, but never ten in a row.
    job = overflowing(tmp_path, 14, {2, 3, *range(5, 14)}) | {"dropout": 0}
    output = train(job, tmp_path / "two", 2)
    assert "step 2: the loss is not finite, so all ranks skipped it" in log_of(output)
    assert output.summary()["skipped_steps"] == 11
    assert output.checkpoints() == [1, 4, 14]
    assert all(np.isfinite(tensor).all() for tensor in output.weights().values())
    alone = train(job, tmp_path / "one").series()
    assert output.series() == [loss and pytest.approx(loss, rel=1e-4) for loss in alone]
    state = load_file(checkpoint(output, 14).folder / "optimizer.safetensors")
    assert state["step"] == 3


@pytest.mark.gpu
@pytest.mark.parametrize(("ranks", "fp16", "first", "last"), [(2, False, 2, 11), (1, True, 1, 26)])
def test_ten_overflowing_steps_in_a_row_end_the_run(
    overflowing, ranks, fp16, first, last, tmp_path
):
    # In fp16 the scale first halves 16 times, down to 1.
    require_devices(ranks)
    job = overflowing(tmp_path, 30, range(first, 31)) | {"fp16": fp16}
    output = train(job, tmp_path / "out", ranks, expect=1)
    assert f"not finite for 10 steps in a row, up to step {last}" in the_error(log_of(output))
    assert not (output.folder / "model.safetensors").exists()
    for step in output.checkpoints():
        assert checkpoint(output, step).weight_bytes() == checkpoint(output, 1).weight_bytes()


@pytest.mark.parametrize("eval_strategy", ["epoch", "no"])
def test_a_model_that_diverged_near_the_end_is_not_saved(eval_strategy, tmp_path):
    job = tiny_job("causal_lm", tmp_path) | {"learning_rate": 1e30, "max_steps": 5}
    output = train(job | {"eval_strategy": eval_strategy}, tmp_path / "out", expect=1)
    assert "learning_rate" in the_error(log_of(output))
    assert not (output.folder / "model.safetensors").exists()

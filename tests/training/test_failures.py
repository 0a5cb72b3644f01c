"""A step or an evaluation that fails does not cost the steps before it."""

import signal

import pytest

from support.faults import fault
from support.outcomes import assert_identical_runs, assert_same_training_curve, log_of, the_error
from support.runs import Output, run, train
from support.tiny import starting_from, tiny_job


def allocations_until(row, job, folder, ranks):
    """How many tensors rank 0 has allocated when it writes that row of metrics.jsonl."""
    trace = folder / "trace"
    calls = "@(allocate|write */metrics.jsonl)"
    train(job, folder / "unbroken", ranks, env=fault("none", calls, trace=trace))
    seen = trace.read_text().splitlines()
    rows = [index for index, call in enumerate(seen) if call != "allocate"]
    return rows[row - 1] - (row - 1)


def failure_after(rows, more, job, folder, action="fail_once", value=0, ranks=1, expect=1):
    at = allocations_until(rows, job, folder, ranks) + more
    return train(
        job, folder / "out", ranks, env=fault(action, "allocate", at, value), expect=expect
    )


@pytest.mark.parametrize(("ranks", "keys"), [(1, {}), (2, {}), (2, {"optim": "adafactor"})])
def test_a_step_that_runs_out_of_memory_saves_the_ones_before(ranks, keys, tmp_path):
    job = tiny_job("causal_lm", tmp_path) | keys | {"save_strategy": "no", "max_steps": 6}
    job |= {"auto_find_batch_size": False}
    output = failure_after(4, 40, job, tmp_path, ranks=ranks)
    message = the_error(log_of(output))
    assert "out of memory. Try" in message and "checkpoint-4; the same command" in message
    assert_identical_runs(train(job, output.folder, ranks), Output(tmp_path / "unbroken"))


@pytest.mark.parametrize(
    ("ranks", "keys", "change"),
    [
        (1, {"fp16": True}, "per_device_train_batch_size: 4"),
        (2, {}, "per_device_train_batch_size: 2"),
        (2, {"shard_model": True}, "per_device_train_batch_size: 2"),
        (2, {"bf16": True, "per_device_train_batch_size": 1}, "gradient_checkpointing: true"),
    ],
)
def test_a_step_that_runs_out_of_memory_runs_again_with_less(ranks, keys, change, tmp_path):
    job = tiny_job("causal_lm", tmp_path) | keys | {"save_strategy": "no", "max_steps": 6}
    output = failure_after(4, 40, job, tmp_path, ranks=ranks, expect=0)
    assert f"step 5 ran out of memory, so it runs again with {change}." in log_of(output)
    unbroken = Output(tmp_path / "unbroken")
    assert_same_training_curve(output, unbroken)
    assert output.series("loss_scale") == unbroken.series("loss_scale")


@pytest.mark.parametrize("ranks", [1, 2])
def test_an_evaluation_that_runs_out_of_memory_saves_the_steps_before(ranks, tmp_path):
    job = tiny_job("cross_encoder", tmp_path) | {
        "save_strategy": "no",
        "eval_steps": 3,
        "max_steps": 8,
    }
    output = failure_after(7, 20, job, tmp_path, ranks=ranks)
    message = the_error(log_of(output))
    assert "out of memory in evaluation. Try a lower per_device_eval_batch_size" in message
    assert "checkpoint-6;" in message and "train_batch_size" not in message
    assert_identical_runs(train(job, output.folder, ranks), Output(tmp_path / "unbroken"))


def test_a_kill_in_the_first_evaluation_finds_a_checkpoint(tmp_path):
    job = tiny_job("causal_lm", tmp_path) | {"max_steps": 6}
    output = failure_after(7, -20, job, tmp_path, "signal", signal.SIGKILL, expect=-signal.SIGKILL)
    assert (output.checkpoints(), output.rows("eval_loss")) == ([6], [])
    assert_identical_runs(train(job, output.folder), Output(tmp_path / "unbroken"))


def test_a_failure_in_the_final_scores_keeps_a_model_that_has_no_checkpoint(tmp_path):
    job = tiny_job("cross_encoder", tmp_path) | {"save_strategy": "no", "max_steps": 2}
    output = failure_after(3, 100, job, tmp_path)
    assert f"The trained model is in {output.folder}" in the_error(log_of(output))
    assert log_of(train(job, output.folder)).count("step 1/2") == 1
    assert output.weight_bytes() == Output(tmp_path / "unbroken").weight_bytes()


def test_a_failure_on_another_rank_ends_with_the_checkpoints_name(tmp_path):
    job = tiny_job("causal_lm", tmp_path) | {"max_steps": 1000, "save_steps": 1}
    output = train(job, tmp_path / "out", 2, env=fault("fail", "allocate", 2000, rank=1), expect=1)
    assert (
        f"The newest checkpoint is {output.folder}/checkpoint-" in log_of(output).splitlines()[-1]
    )


def test_advice_on_memory_leaves_out_the_keys_that_are_set_or_useless(tmp_path):
    job = tiny_job("causal_lm", tmp_path)
    job = starting_from(job, train(job | {"max_steps": 1}, tmp_path / "base").folder)
    job |= {"lora_rank": 2, "frozen_dtype": "bfloat16", "bf16": True, "shard_optimizer": False}
    job |= {
        "gradient_checkpointing": True,
        "per_device_train_batch_size": 1,
        "block_size": 16,
        "load_in_4bit": True,
    }
    output = failure_after(1, 40, job | {"max_steps": 2}, tmp_path)
    assert the_error(log_of(output)).startswith("out of memory. Try a lower block_size. ")


def test_advice_to_a_command_that_does_not_train_names_no_key_of_training(tmp_path):
    job = tiny_job("causal_lm", tmp_path, held_out=200)
    model = train(job | {"max_steps": 1}, tmp_path / "base").folder
    keys = {"model_name_or_path": model, "validation_file": job["validation_file"]}
    keys |= {"per_device_eval_batch_size": 1, "cache_dir": tmp_path / "cache"}
    stderr = run(keys, command="eval", env=fault("fail", "allocate", 2000), expect=1).stderr
    assert the_error(stderr) == "out of memory in evaluation. Try a lower max_length"

"""Sharded weights give one rank's model, and their checkpoints know nothing of the sharding."""

import json
import re

import pytest

from support.faults import train_and_stop
from support.outcomes import (
    ON_ANY_RANKS,
    assert_close_runs,
    assert_identical_runs,
    assert_same_training_curve,
    both_tasks,
    checkpoint,
    log_of,
    require_devices,
)
from support.runs import DEVICE, ON_STAND_IN, run, train
from support.scoring import evaluate, score_lines
from support.tiny import starting_from, tiny_job, tiny_llama_job

pytestmark = pytest.mark.gpu

SHARDED = {"shard_model": True}
LORA = {"lora_rank": 4, "lora_target_modules": "all-linear", "lora_dropout": 0.1}
on_cpus = pytest.mark.skipif(DEVICE != "cpu", reason="no mock here")


def job_of(model, folder):
    """An epoch ends with two examples. Some ranks have fewer passes than others, or none."""
    if model in ("causal_lm", "cross_encoder"):
        job = tiny_job(model, folder, rows=26)
    else:
        job = tiny_llama_job(model, folder) | {"max_train_samples": 26}
    steps = {"max_steps": 6, "eval_steps": 3, "per_device_train_batch_size": 2}
    return job | steps | ON_ANY_RANKS | {"per_device_eval_batch_size": 4}


def pretrained(job, folder):
    return starting_from(job, train(job | {"max_steps": 1}, folder / "base").folder)


@both_tasks
def test_sharded_ranks_have_one_ranks_losses(task, tmp_path):
    job = job_of(task, tmp_path)
    alone = train(job, tmp_path / "alone")
    for ranks in (2, 3, 5):
        require_devices(ranks)
        output = train(job | SHARDED, tmp_path / str(ranks), ranks)
        assert_close_runs(output, alone)
        assert "the weights, the gradients and the optimizer's state" in log_of(output)


@pytest.mark.parametrize(
    ("model", "keys", "tolerance"),
    [
        ("llama", {"gradient_checkpointing": True}, 1e-4),
        ("qwen2", {"optim": "adafactor"}, 1e-4),
        ("qwen3", {"optim": "adamw_8bit"}, 1e-4),
        ("mistral", {"bf16": True}, 2e-3),
        ("causal_lm", {"fp16": True, "optim": "adafactor"}, 5e-4),
        ("cross_encoder", {"optim": "adafactor", "gradient_checkpointing": True}, 1e-4),
    ],
)
def test_every_optimizer_and_precision_shards(model, keys, tolerance, tmp_path):
    require_devices(3)
    job = job_of(model, tmp_path) | keys
    alone = train(job, tmp_path / "alone")
    assert_same_training_curve(train(job | SHARDED, tmp_path / "out", 3), alone, tolerance)


@pytest.mark.parametrize(
    ("model", "keys"),
    [
        ("llama", {"additional_special_tokens": "fox", "frozen_dtype": "bfloat16"}),
        ("qwen2", {"load_in_4bit": True, "gradient_checkpointing": True}),
        ("causal_lm", {"load_in_4bit": True}),
        ("cross_encoder", {"load_in_4bit": True, "optim": "adafactor"}),
    ],
)
def test_frozen_weights_shard_and_resume_on_other_ranks(model, keys, tmp_path):
    require_devices(3)
    job = pretrained(job_of(model, tmp_path), tmp_path) | LORA | keys
    alone = train(job, tmp_path / "alone")
    train_and_stop(job | SHARDED, tmp_path / "out", rows=2, ranks=2)
    assert_close_runs(train(job | SHARDED, tmp_path / "out", 3), alone)


@pytest.mark.parametrize("keys", [{"optim": "adamw_8bit"}, {"optim": "adafactor"}], ids=str)
def test_a_run_moves_between_sharded_and_whole(keys, tmp_path):
    require_devices(3)
    job = job_of("llama", tmp_path) | keys | {"max_steps": 10, "eval_steps": 4}
    for sharded, ranks in ((True, 3), (False, 2), (True, 2)):
        train_and_stop(job | {"shard_model": sharded}, tmp_path / "out", rows=2, ranks=ranks)
    assert_same_training_curve(train(job, tmp_path / "out"), train(job, tmp_path / "alone"))


def test_a_checkpoint_is_the_same_file_however_it_was_held(tmp_path):
    require_devices(3)
    job = job_of("llama", tmp_path) | {"learning_rate": 0, "max_steps": 1, "bf16": True}
    alone = checkpoint(train(job, tmp_path / "alone"), 1)
    for name, keys in (("model", SHARDED), ("master", {})):
        saved = checkpoint(train(job | keys, tmp_path / name, 3), 1)
        assert saved.weight_bytes() == alone.weight_bytes()
        assert "shard" not in (saved.folder / "checkpoint.json").read_text()


@pytest.mark.parametrize("model", ["llama", "cross_encoder"])
def test_half_precision_shards_the_master_weights_by_default(model, tmp_path):
    require_devices(2)
    # Clipping sums the squares in another order, and a last bit can flip a rounding to bf16.
    job = job_of(model, tmp_path) | {"bf16": True, "max_grad_norm": 0}
    whole = train(job | {"shard_optimizer": False}, tmp_path / "whole", 2)
    train_and_stop(job, tmp_path / "out", rows=2, ranks=2)
    output = train(job, tmp_path / "out", 2)
    assert "fp32 master weights" in log_of(output)
    assert_close_runs(output, whole)
    assert_identical_runs(output, train(job, tmp_path / "unbroken", 2))


def test_sampling_and_the_other_commands_work_on_shards(tmp_path):
    require_devices(3)
    job = job_of("llama", tmp_path) | {"sample_prompts": "the", "max_new_tokens": 6}
    alone, output = train(job, tmp_path / "alone"), train(job | SHARDED, tmp_path / "out", 2)
    assert re.findall("Sample: .*", log_of(output)) == re.findall("Sample: .*", log_of(alone)) != []

    model = {"model_name_or_path": output.folder, "cache_dir": tmp_path / "cache"}
    held_out = model | {"validation_file": job["validation_file"]}
    assert evaluate(held_out | SHARDED, 3) == pytest.approx(evaluate(held_out))
    prompts = tmp_path / "prompts.jsonl"
    prompts.write_text("".join(json.dumps({"prompt": "a" * n}) + "\n" for n in (1, 5, 93, 2)))
    asked = model | {"input_file": prompts, "max_new_tokens": 6}
    assert run(asked | SHARDED, 3, "generate").stdout == run(asked, 1, "generate").stdout


def test_pairs_are_scored_on_shards(tmp_path):
    require_devices(2)
    job = job_of("cross_encoder", tmp_path)
    keys = {"model_name_or_path": train(job, tmp_path / "out").folder, "pair_columns": ["a", "b"]}
    keys |= {"input_file": job["validation_file"], "per_device_eval_batch_size": 4}
    assert score_lines(keys | SHARDED, 2) == score_lines(keys)


@on_cpus
@pytest.mark.parametrize(
    ("model", "keys", "tolerance"),
    [
        ("llama", SHARDED, 1e-4),
        ("cross_encoder", SHARDED | {"optim": "adafactor"}, 1e-4),
        ("causal_lm", SHARDED | {"bf16": True, "gradient_checkpointing": True}, 2e-3),
        ("llama", {"bf16": True}, 2e-3),
        ("llama", SHARDED | LORA | {"load_in_4bit": True}, 1e-4),
    ],
)
def test_the_stand_in_finds_every_collective_fenced(model, keys, tolerance, tmp_path):
    """It fails a run that touches a tensor which a collective may still be using."""
    job = job_of(model, tmp_path) | {"dropout": 0}
    job = (pretrained(job, tmp_path) if "lora_rank" in keys else job) | keys
    output = train(job | ON_STAND_IN, tmp_path / "out", 3)
    assert_same_training_curve(output, train(job, tmp_path / "cpu"), tolerance)


@on_cpus
def test_sharded_steps_on_the_stand_in_never_wait_for_the_device(tmp_path):
    job = tiny_llama_job("llama", tmp_path) | SHARDED | ON_STAND_IN
    job |= {"eval_strategy": "no", "save_strategy": "no", "per_device_train_batch_size": 2}

    def totals(steps):
        places = {"output_dir": tmp_path / str(steps), "cache_dir": tmp_path / "cache"}
        log = run(job | places | {"max_steps": steps}, 2).stderr
        kinds = ("blocking", "idle", "overlapped")
        return [sum(map(int, re.findall(rf"\b{kind}=(\d+)", log))) for kind in kinds]

    short, long = totals(2), totals(7)
    assert long[:2] == short[:2]
    assert long[2] > short[2]

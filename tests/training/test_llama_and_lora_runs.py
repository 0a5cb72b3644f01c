"""The guarantees about ranks and resuming hold for the newer families and for LoRA."""

import shutil
import signal

import pytest

from support.faults import METRICS_ROW, fault, train_and_stop
from support.outcomes import (
    ON_ANY_RANKS,
    assert_close_runs,
    assert_identical_runs,
    assert_same_training_curve,
    assert_whole_checkpoints,
    checkpoint,
    contents,
    require_devices,
    the_error,
)
from support.runs import run, train
from support.small_models import save_small_model
from support.tiny import starting_from, tiny_job, tiny_llama_job

pytestmark = pytest.mark.gpu

ADAPTER = "adapter/adapter_model.safetensors"
LORA = {"lora_rank": 4, "lora_dropout": 0.2, "lora_target_modules": "all-linear"}


def lora_job(job, folder):
    base = train(job | {"max_steps": 1}, folder / "base")
    return starting_from(job, base.folder) | LORA


def assert_ranks_and_resuming_change_nothing(job, folder, when_moved=None):
    require_devices(3)
    job = job | ON_ANY_RANKS | {"num_train_epochs": 2}
    expected = train(job, folder / "unbroken")
    train_and_stop(job, folder / "resumed", rows=4)
    assert_identical_runs(
        train(job | {"gradient_checkpointing": True}, folder / "resumed"), expected
    )
    train_and_stop(job | {"per_device_train_batch_size": 3}, folder / "moved", rows=4, ranks=2)
    moved = train(job | (when_moved or {}), folder / "moved", 3)
    assert_close_runs(moved, expected)
    assert_whole_checkpoints(moved)


@pytest.mark.parametrize("family", ["llama", "mistral", "qwen2", "qwen3"])
def test_a_llama_family_gives_one_model(family, tmp_path):
    assert_ranks_and_resuming_change_nothing(tiny_llama_job(family, tmp_path), tmp_path)


@pytest.mark.parametrize(
    ("family", "task"),
    [(family, None) for family in ["gpt_neox", "gemma2", "gemma3_text", "phi3"]]
    + [(family, "cross_encoder") for family in ["modernbert", "camembert", "gemma2"]],
)
def test_a_family_gives_one_model_when_it_is_moved_and_sharded(family, task, tmp_path):
    save_small_model(tmp_path / "model", family)
    job = starting_from(tiny_job(task or "causal_lm", tmp_path), tmp_path / "model")
    assert_ranks_and_resuming_change_nothing(job, tmp_path, {"shard_model": True})


@pytest.mark.parametrize("task", ["causal_lm", "cross_encoder"])
def test_lora_gives_one_model(task, tmp_path):
    assert_ranks_and_resuming_change_nothing(lora_job(tiny_job(task, tmp_path), tmp_path), tmp_path)


@pytest.mark.parametrize(
    "keys",
    [
        {"bf16": True, "optim": "adamw_8bit", "frozen_dtype": "bf16"},
        {"fp16": True, "optim": "adafactor"},
    ],
    ids=["bf16", "fp16"],
)
def test_lora_on_a_llama_combines_with_the_memory_options(keys, tmp_path):
    require_devices(2)
    job = lora_job(tiny_llama_job("qwen3", tmp_path), tmp_path) | ON_ANY_RANKS | keys
    expected = train(job, tmp_path / "plain")
    assert expected.series("eval_loss")[-1] < expected.series("eval_loss")[0]
    train_and_stop(job | {"gradient_checkpointing": True}, tmp_path / "out", rows=4, ranks=2)
    assert_same_training_curve(
        train(job, tmp_path / "out"), expected, 2**-8 if "bf16" in keys else 2**-11
    )


def test_an_early_best_adapter_and_its_merged_model_are_put_back(tmp_path):
    job = lora_job(tiny_job("causal_lm", tmp_path), tmp_path)
    job |= {"greater_is_better": True, "save_in_background": False}
    kill = fault("signal", METRICS_ROW, 16, signal.SIGKILL)
    killed = train(job, tmp_path / "out", env=kill, expect=-signal.SIGKILL)
    shutil.rmtree(killed.folder / "adapter")
    output = train(job, tmp_path / "out")
    assert output.summary()["best_step"] == 6
    for name in (ADAPTER, "model.safetensors"):
        best = (checkpoint(output, 6).folder / name).read_bytes()
        assert (output.folder / name).read_bytes() == best
        assert (checkpoint(output, 18).folder / name).read_bytes() != best


def test_lora_does_not_resume_on_other_frozen_weights(tmp_path):
    scratch = tiny_job("causal_lm", tmp_path)
    job = lora_job(scratch, tmp_path)
    train_and_stop(job, tmp_path / "out", rows=2)
    train(scratch | {"max_steps": 2, "overwrite_output_dir": True}, tmp_path / "base")
    stderr = run(job | {"output_dir": tmp_path / "out", "cache_dir": tmp_path}, expect=2).stderr
    assert "the frozen model" in the_error(stderr)


def test_a_finished_run_keeps_its_adapter_when_the_merged_model_is_gone(tmp_path):
    job = lora_job(tiny_job("causal_lm", tmp_path), tmp_path) | {"save_strategy": "no"}
    output = train(job, tmp_path / "out")
    (output.folder / "model.safetensors").unlink()
    before = contents(output.folder)
    train(job, tmp_path / "out")
    assert contents(output.folder) == before

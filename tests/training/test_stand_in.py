"""The GPU code path, on a mock accelerator made of host memory and a mock of NCCL.

The mock ends the process on mixed devices, on missing stream synchronization, and on a collective
whose order, count or in-place offset is wrong, so every run here checks those too.
"""

import json
import re

import pytest

from support.outcomes import log_of, the_error
from support.runs import ON_STAND_IN, Output, run, train
from support.tiny import starting_from, tiny_job, tiny_llama_job

TASKS = ["causal_lm", "cross_encoder"]
NEO = {
    "model_type": "gpt_neo",
    "config_overrides": "num_layers=2,hidden_size=32,num_heads=2,window_size=8,"
    "max_position_embeddings=96",
}


def on_stand_in(keys, folder, ranks=1, fault="", **options):
    keys = {"logging_steps": 1, "cache_dir": folder.parent / "cache", **keys}
    keys = {"strict_ops": not fault, **keys}
    keys |= {"devices": "auto", "output_dir": folder}
    return run(keys, ranks, program="train_stand_in", env={"STAND_IN_FAULT": fault}, **options)


def counts(result):
    """One dictionary for each rank."""
    lines = re.findall(r"stand-in counts: (.*)", result.stderr)
    return [{k: int(v) for k, v in re.findall(r"(\w+)=(\d+)", line)} for line in lines]


def assert_same_losses(folder, expected, tolerance=1e-4):
    for key in ("loss", "eval_loss"):
        assert Output(folder).series(key) == pytest.approx(expected.series(key), abs=tolerance)


@pytest.mark.parametrize("task", TASKS)
def test_trains_evaluates_saves_and_resumes_with_the_cpus_losses(task, tmp_path):
    # The reference ops use the CPU's dropout masks; the fused kernels generate their own.
    job = tiny_job(task, tmp_path, rows=18) | {"max_steps": 6, "reference_ops": True}
    job |= {"per_device_train_batch_size": 2}
    expected = train(job | {"reference_ops": False}, tmp_path / "cpu")
    on_stand_in(job | {"max_minutes": 1e-6}, tmp_path / "out", 2, expect=75)
    result = on_stand_in(job, tmp_path / "out", 3)
    assert "resuming" in result.stderr
    assert "GPU 2 (Stand-in, GPU-2222)" in result.stderr
    assert_same_losses(tmp_path / "out", expected)
    assert Output(tmp_path / "out").summary()["device"] == "cuda"


@pytest.mark.parametrize(
    ("task", "keys", "ranks", "tolerance"),
    [
        ("causal_lm", NEO, 2, 1e-4),
        ("causal_lm", {"shard_optimizer": False}, 3, 1e-4),
        ("causal_lm", {"optim": "adafactor", "gradient_checkpointing": True}, 2, 1e-4),
        ("cross_encoder", {"eval_on_all_ranks": True}, 3, 1e-4),
        # Half precision rounds at other places than on the CPU.
        ("causal_lm", NEO | {"fp16": True, "optim": "adamw_8bit"}, 2, 5e-3),
        ("cross_encoder", {"bf16": True}, 2, 2e-2),
        ("causal_lm", {"bf16": True, "optim": "adafactor"}, 1, 2e-2),
    ],
)
def test_fused_kernels_are_called_as_documented(task, keys, ranks, tolerance, tmp_path):
    job = tiny_job(task, tmp_path) | {"max_steps": 4, "dropout": 0} | keys
    result = on_stand_in(job, tmp_path / "out", ranks)
    assert "failed its check" not in result.stderr
    assert_same_losses(tmp_path / "out", train(job, tmp_path / "cpu"), tolerance)


@pytest.mark.parametrize(
    ("task", "keys"),
    [
        ("causal_lm", {"fp16": True}),
        ("causal_lm", {"optim": "adafactor"}),
        ("cross_encoder", {"optim": "adamw_8bit", "gradient_checkpointing": True}),
    ],
)
def test_more_steps_add_no_blocking_transfer_and_no_idle_wait(task, keys, tmp_path):
    job = tiny_job(task, tmp_path) | {"eval_strategy": "no", "save_strategy": "no"} | keys
    short, long = (
        sorted(counts(on_stand_in(job | {"max_steps": n}, tmp_path / str(n), 2)), key=str)
        for n in (2, 7)
    )
    assert len(short) == len(long) == 2
    for few, many in zip(short, long, strict=True):
        assert (many["blocking"], many["idle"]) == (few["blocking"], few["idle"])
        assert many["collectives"] > few["collectives"]
        assert many["overlapped"] > few["overlapped"], "no backward work ran beside a collective"


@pytest.mark.parametrize(
    ("family", "keys", "tolerance"),
    [
        ("mistral", {}, 1e-4),
        ("qwen3", {"bf16": True, "lora_rank": 2, "frozen_dtype": "bfloat16"}, 2e-2),
    ],
)
def test_llama_and_lora_run_without_blocking(family, keys, tolerance, tmp_path):
    job = tiny_llama_job(family, tmp_path) | {"dropout": 0, "max_steps": 1}
    job = starting_from(job, train(job, tmp_path / "base").folder) | keys | {"profile": True}
    short, long = (on_stand_in(job | {"max_steps": n}, tmp_path / str(n), 2) for n in (2, 5))
    assert "failed its check" not in long.stderr
    assert sorted(c["blocking"] for c in counts(short)) == sorted(
        c["blocking"] for c in counts(long)
    )
    assert_same_losses(tmp_path / "5", train(job | {"max_steps": 5}, tmp_path / "cpu"), tolerance)


def test_fused_attention_dropout_repeats_under_recomputation_and_resume(tmp_path):
    job = tiny_job("causal_lm", tmp_path) | {"max_steps": 3}
    result = on_stand_in(job, tmp_path / "plain")
    assert re.search(r"same model +no: the GPU's fused attention", result.stderr)
    job |= {"gradient_checkpointing": True}
    on_stand_in(job | {"max_minutes": 1e-6}, tmp_path / "out", expect=75)
    on_stand_in(job, tmp_path / "out")
    assert Output(tmp_path / "out").weight_bytes() == Output(tmp_path / "plain").weight_bytes()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("window", "relative error"), ("mask", "relative error"), ("kernel", "no kernel")],
)
def test_an_op_that_fails_on_one_rank_is_replaced_on_all(fault, cause, tmp_path):
    job = tiny_job("causal_lm", tmp_path) | NEO | {"max_steps": 3}
    result = on_stand_in(job, tmp_path / "out", 2, fault)
    assert f"WARNING: the fast attention op failed its check (rank 1: {cause}" in result.stderr
    # With dropout on, these losses match only if both ranks use the reference op.
    assert_same_losses(tmp_path / "out", train(job, tmp_path / "cpu"))


def test_strict_ops_makes_a_broken_kernel_an_error(tmp_path):
    job = tiny_job("causal_lm", tmp_path) | {"max_steps": 2, "dropout": 0}
    result = on_stand_in(job | {"strict_ops": True}, tmp_path / "strict", 2, "norm", expect=1)
    assert "the fast residual_norm op failed its check (rank 1: " in the_error(result.stderr)
    assert not (tmp_path / "strict").exists()

    result = on_stand_in(job, tmp_path / "out", 2, "norm")
    assert "WARNING: the fast residual_norm op failed its check" in result.stderr
    assert_same_losses(tmp_path / "out", train(job, tmp_path / "cpu"))


@pytest.mark.parametrize("task", TASKS)
def test_padded_attention_and_the_fused_dropout_give_the_cpus_losses(task, tmp_path):
    # A rate too small to drop a score still selects padded attention. Other dropout is active.
    job = tiny_job(task, tmp_path) | {"max_steps": 4, "dropout": None}
    key = "attn_pdrop" if task == "causal_lm" else "attention_probs_dropout_prob"
    job["config_overrides"] += f",{key}=1e-12"
    on_stand_in(job, tmp_path / "out")
    assert_same_losses(tmp_path / "out", train(job, tmp_path / "cpu"))


def test_one_rank_starts_no_nccl(tmp_path):
    job = tiny_job("causal_lm", tmp_path) | {"max_steps": 2}
    result = on_stand_in(job, tmp_path / "out", fault="start")
    assert [rank["collectives"] for rank in counts(result)] == [0]


@pytest.mark.parametrize(
    ("fault", "messages"),
    [
        ("peer", ["cannot reach each other", "NCCL_"]),
        ("start", ["NCCL's start-up did not finish", "NCCL_"]),
        ("network", ["rank 1", "remote process exited"]),
    ],
)
def test_an_nccl_failure_aborts_every_communicator(fault, messages, tmp_path):
    job = tiny_job("causal_lm", tmp_path) | {"ddp_timeout": 10}
    result = on_stand_in(job, tmp_path / "out", 2, fault, expect=1)
    assert result.stderr.count("ERROR") == 1
    for message in [*messages, "rank 0 aborted", "rank 1 aborted"]:
        assert message in result.stderr


def test_a_job_that_would_not_fit_is_fitted_and_gives_the_same_model(tmp_path):
    shape = "n_layer=6,n_embd=256,n_head=2,n_positions=96"
    job = tiny_job("causal_lm", tmp_path) | {"config_overrides": shape, "reference_ops": True}
    job |= {"max_steps": 3, "global_batch_size": None, "per_device_train_batch_size": 6}
    expected = train(job | {"global_batch_size": 18}, tmp_path / "cpu")
    for megabytes, change in ((121, "batch_size: [123]"), (104, "shard_model: true")):
        env = {"STAND_IN_MB": str(megabytes)}
        output = train(job | ON_STAND_IN, tmp_path / str(megabytes), 3, env=env)
        assert re.search(f"auto_find_batch_size sets .*{change}", log_of(output))
        assert "may need" not in log_of(output)
        assert_same_losses(output.folder, expected)
        assert "per_device_train_batch_size: 6" in (output.folder / "job.yaml").read_text()


def test_running_out_of_device_memory_gives_the_keys_to_try(tmp_path):
    job = tiny_job("causal_lm", tmp_path) | {"reference_ops": True, "auto_find_batch_size": False}
    result = on_stand_in(job, tmp_path / "out", fault="memory", expect=1)
    assert "out of memory. Try a lower per_device_train_batch_size" in result.stderr
    assert "gradient_checkpointing" in result.stderr
    assert "frame #" not in result.stderr


def test_generation_and_scoring_give_the_cpus_results(tmp_path):
    def on_both(keys, command):
        there = run(keys | {"devices": "auto"}, 1, command, program="train_stand_in")
        return there.stdout, run(keys, 1, command).stdout

    text = train(tiny_job("causal_lm", tmp_path) | NEO | {"max_steps": 5}, tmp_path / "text")
    keys = {"model_name_or_path": text.folder, "prompt": "the red fox", "temperature": 1}
    there, here = on_both(keys | {"max_new_tokens": 20}, "generate")
    assert there == here
    assert here.strip()

    job = tiny_job("cross_encoder", tmp_path) | {"max_steps": 2}
    keys = {"model_name_or_path": train(job, tmp_path / "pairs").folder}
    keys |= {"input_file": job["validation_file"], "pair_columns": job["pair_columns"]}
    there, here = (
        [json.loads(line)["score"] for line in lines.splitlines()]
        for lines in on_both(keys | {"cache_dir": tmp_path / "cache"}, "score")
    )
    assert len(here) == 10
    assert there == pytest.approx(here, abs=1e-5)

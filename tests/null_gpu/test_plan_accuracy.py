"""`train plan` against the peak of LibTorch's allocator, up to Llama-3.1-8B."""

import json
import resource
import shutil
from dataclasses import replace

import pytest
import torch

from bench.gpu_step_jobs import JOBS, StepJob, write_job
from null_gpu.harness import SLOW, needs_null_gpu, run_job
from support.big_models import LLAMA_8B, QLORA
from support.runs import Output, run

pytestmark = needs_null_gpu

GPUS = {"sm80": "A100-40GB", "sm90": "H100"}
EIGHT_B = StepJob("Llama-3.1-8B", LLAMA_8B, 1, 2048, bf16=True, stored_dtype=torch.bfloat16)
SMALL = replace(EIGHT_B, batch_size=2).with_config(
    vocab_size=32000, num_hidden_layers=6, hidden_size=1024, intermediate_size=3584
)
slow = pytest.mark.skipif(not SLOW, reason="set LOCKSTEP_SLOW")


def plan_and_run(job, folder, card="sm90", ranks=1):
    """The plan, which is checked against the run, and the run's peak in MB."""
    keys = write_job(job, folder, steps=3 * ranks, zeros=True) | {"max_steps": 3}
    keys |= {"output_dir": folder / "run"}
    asked = keys | {"gpus": f"{ranks}x{GPUS[card]}", "as_json": True}
    plan = json.loads(run(asked, command="plan").stdout)
    log = run_job(keys, folder, card, ranks).log
    peak = Output(folder / "run").summary()["peak_memory_mb"]
    shutil.rmtree(folder / "run")
    print(f"planned {plan['memory_mb']} MB, allocated {peak:.0f} MB, {plan['settings']}")
    assert plan["fits"]
    assert "ran out of memory" not in log
    assert plan["memory_mb"] == pytest.approx(peak, rel=0.05)
    return plan, peak


@pytest.mark.parametrize("name", JOBS)
def test_the_jobs_of_the_benchmark(name, tmp_path):
    plan_and_run(JOBS[name], tmp_path)


@pytest.mark.parametrize(
    ("keys", "ranks"),
    [
        ({}, 3),
        ({"shard_model": True, "gradient_checkpointing": True}, 3),
        (QLORA | {"gradient_checkpointing": True}, 1),
        (QLORA | {"shard_model": True, "lora_dropout": 0.1}, 3),
    ],
    ids=str,
)
def test_each_way_of_holding_the_weights(keys, ranks, tmp_path):
    plan_and_run(SMALL.with_keys(**keys), tmp_path, ranks=ranks)


@pytest.mark.parametrize("family", ["gemma2", "gpt_neox", "phi3"] if SLOW else ["gemma2"])
def test_other_kinds_of_block(family, tmp_path):
    job = SMALL.with_config(model_type=family, num_attention_heads=8, pad_token_id=0)
    plan_and_run(job.with_keys(gradient_checkpointing=family == "gemma2"), tmp_path)


@slow
@pytest.mark.parametrize(
    ("card", "ranks", "keys"),
    [("sm80", 8, {}), ("sm90", 4, {}), ("sm90", 4, {"shard_model": True})],
    ids=str,
)
def test_8b_trains_in_full(card, ranks, keys, tmp_path):
    job = EIGHT_B.with_keys(save_dtype="bfloat16", save_in_background=False, **keys)
    plan_and_run(job, tmp_path, card, ranks)
    largest_process = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    print(f"{largest_process / 2**20:.0f} MB of host memory")
    assert largest_process < 4e9  # The model is 16 GB in bf16.


@slow
def test_8b_trains_in_4_bits_within_8_gib(tmp_path):
    job = EIGHT_B.with_keys(**QLORA, gradient_checkpointing=True, merge_lora="never")
    _, peak = plan_and_run(job, tmp_path)
    assert peak < 8 * 1024

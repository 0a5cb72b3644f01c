"""How a job adapts to the GPUs that it finds: precision, NCCL, the allocator and MFU."""

import random
import re
from dataclasses import replace

import pytest

from bench.gpu_step_jobs import JOBS, WORDS, write_job
from null_gpu.harness import job_flags, launch, needs_null_gpu, run_job
from support.null_gpu import CARDS, Trace
from support.runs import Output
from support.tiny import tiny_job, write_jsonl

pytestmark = needs_null_gpu


@pytest.mark.parametrize(
    ("card", "precision"), [("sm75", "fp32"), ("sm86", "bf16"), ("sm90", "bf16")]
)
def test_bf16_auto_follows_the_gpu(card, precision, tmp_path):
    run = run_job(
        tiny_job("causal_lm", tmp_path) | {"bf16": "auto", "max_steps": 2}, tmp_path, card
    )
    assert CARDS[card] in run.log
    assert re.search(r"^  precision +(\w+)", run.log, re.MULTILINE)[1] == precision
    assert list(run.traces[0].steps()[1].counts("product")) == [precision]


@pytest.mark.parametrize(
    ("card", "precision"), [("sm75", "fp16"), ("sm86", "tf32"), ("sm90", "bf16")]
)
def test_progress_reports_mfu(card, precision, tmp_path):
    keys = tiny_job("causal_lm", tmp_path) | {precision: True, "max_steps": 3}
    lines = re.findall(r"step \d/3 .*", run_job(keys, tmp_path, card).log)
    assert [bool(re.search(r"\d% MFU", line)) for line in lines] == [True] * 3
    assert [share > 0 for share in Output(tmp_path / "run").series("mfu")] == [True] * 3


def test_one_rank_makes_no_nccl_call(tmp_path):
    (trace,) = run_job(tiny_job("causal_lm", tmp_path) | {"max_steps": 3}, tmp_path).traces
    assert len(trace.steps()) == 3
    assert not trace.counts("nccl")


def collectives(trace):
    return {(event.name, event.amount) for event in trace.of("collective")}


@pytest.mark.parametrize(
    "keys",
    [{}, {"optim": "adafactor"}, {"shard_optimizer": False}, {"lora_rank": 8}],
    ids=["sharded", "adafactor", "unsharded", "lora"],
)
def test_every_collective_has_run_before_the_weights_are_allocated(keys, tmp_path):
    job = JOBS["gpt2"].with_config(n_layer=4, vocab_size=20000).with_keys(**keys)
    job = replace(job, batch_size=1, block_size=16)
    run = run_job(write_job(job, tmp_path, 9, zeros=True) | {"max_steps": 3}, tmp_path, ranks=3)
    # The weights in half precision. The buffer of the largest collective is far smaller.
    weights = (tmp_path / "model" / "model.safetensors").stat().st_size / 2
    for trace in run.traces:
        filled = next(
            index
            for index, event in enumerate(trace.events)
            if event.kind == "reserved" and event.amount >= weights
        )
        used = collectives(trace.steps()[1]) | collectives(trace.steps()[2])
        assert used
        assert used <= collectives(Trace(trace.events[:filled]))


def test_expandable_segments_reserve_no_more_for_batches_of_changing_size(
    tmp_path, record_property
):
    steps, draw = 40, random.Random(0)
    texts = [" ".join(draw.choices(WORDS, k=draw.randint(16, 1000))) for _ in range(8 * steps)]
    records = write_jsonl(tmp_path / "records.jsonl", [{"text": text} for text in texts])
    keys = write_job(JOBS["gpt2"], tmp_path, 1, zeros=True)
    keys |= {"train_file": records, "block_size": None, "max_steps": steps}

    def trace(name, env):
        arguments = job_flags(keys | {"output_dir": tmp_path / name}, tmp_path)
        (found,) = launch(arguments, tmp_path, env=env, last_step=steps).traces
        record_property(f"reserved bytes, {name}", found.peak_reserved_bytes())
        return found

    expandable = trace("expandable", {})
    fixed = trace("fixed", {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:False"})
    assert "cuMemCreate" in expandable.counts("reserved")
    assert "cuMemCreate" not in fixed.counts("reserved")
    assert expandable.peak_reserved_bytes() <= fixed.peak_reserved_bytes()
    assert not any(step.blocking_calls() for step in expandable.steps()[1:])


def test_the_plan_covers_evaluation_and_lowers_a_batch_that_would_not_fit(tmp_path):
    job = JOBS["gpt2"].with_config(n_layer=2, n_inner=16384, vocab_size=20000)
    job = replace(job, batch_size=1, block_size=1024)
    keys = write_job(job, tmp_path, 512, zeros=True)
    keys |= {"validation_file": keys["train_file"], "per_device_eval_batch_size": 512}
    # The peak is read at the end of a step, so one has to follow an evaluation.
    keys |= {"eval_strategy": "steps", "eval_steps": 1, "max_steps": 2, "bf16": False}
    run = launch(job_flags(keys, tmp_path), tmp_path, "sm75", traffic=True)
    assert re.search(r"per_device_eval_batch_size 512 may not fit .* uses \d+", run.log)
    planned = float(re.search(r"about ([\d.]+) GB per rank.* in evaluation", run.log)[1]) * 2**30
    assert run.traces[0].peak_allocated_bytes() == pytest.approx(planned, rel=0.1)

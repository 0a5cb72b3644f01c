"""What `bf16: auto` and fp16 LoRA choose, and what the plan and the log say about speed."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from support.outcomes import checkpoint, log_of, the_error
from support.runs import ON_STAND_IN, Output, run, train
from support.small_cases import records_case, small_case
from support.tiny import tiny_job

AMPERE = {"STAND_IN_SM": "80", "STAND_IN_GPU": "NVIDIA A100-SXM4-80GB"}
TURING = {"STAND_IN_SM": "75", "STAND_IN_GPU": "Tesla T4"}


@pytest.fixture
def job(tmp_path):
    return tiny_job("causal_lm", tmp_path) | ON_STAND_IN | {"bf16": "auto", "max_steps": 3}


def plan_line(plan, topic):
    lines = re.findall(rf"^  {topic} +(.*)", plan, re.M)
    return lines[-1] if lines else None


@pytest.mark.parametrize(
    ("card", "keys", "precision", "advice"),
    [
        (AMPERE, {}, "bf16 over", None),
        (AMPERE, {"fp16": True}, "fp16 over", None),
        (AMPERE, {"bf16": None}, "fp32", "`bf16: auto` their peak is 16 times as fast"),
        (AMPERE, {"bf16": None, "tf32": True}, "fp32, with tf32", None),
        (AMPERE | {"STAND_IN_GPU": "A1000"}, {"bf16": False}, "fp32", "several times as fast"),
        (TURING, {}, "fp32", "`fp16: true` their peak is 8 times as fast"),
        (AMPERE, {"devices": "cpu"}, "fp32", None),
    ],
)
def test_the_plan_names_the_precision_and_what_fp32_gives_up(job, card, keys, precision, advice):
    plan = run(job | keys | {"dry_run": True}, env=card).stdout
    assert plan_line(plan, "precision").startswith(precision)
    assert advice in plan_line(plan, "speed") if advice else plan_line(plan, "speed") is None


@pytest.mark.parametrize("name", ["out", "out-{time}"])
def test_a_resumed_run_keeps_its_precision(job, name, tmp_path):
    train(job | {"max_minutes": 1e-6}, tmp_path / name, env=TURING, expect=75)
    train(job, tmp_path / name, 2, env=AMPERE)
    [folder] = filter(lambda path: path.is_dir(), tmp_path.glob("out*"))
    log = log_of(Output(folder))
    assert plan_line(log, "resuming")
    assert plan_line(log, "precision") == "fp32"
    assert "bf16: false" in (folder / "job.yaml").read_text()

    train(job | {"overwrite_output_dir": True}, folder, env=AMPERE)
    assert "bf16: true" in (folder / "job.yaml").read_text()


@pytest.mark.parametrize("other", [{"global_batch_size": 4}, {"train_file": "validation.jsonl"}])
def test_another_jobs_run_does_not_decide_the_precision(job, other, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = tmp_path / "out-{time}"
    train(job | {"max_minutes": 1e-6}, name, env=TURING, expect=75)
    train(job | other | {"max_minutes": 1e-6}, name, env=AMPERE, expect=75)
    train(job, name, env=AMPERE)
    first, second = (log_of(Output(path)) for path in sorted(tmp_path.glob("out-*")))
    assert plan_line(first, "resuming")
    assert plan_line(first, "precision") == "fp32"
    assert plan_line(second, "precision").startswith("bf16")


@pytest.mark.parametrize("start", ["over", "past a damaged checkpoint"])
def test_a_released_fp16_lora_run_keeps_its_fp32_weights(start, tmp_path, monkeypatch):
    fixture = Path(__file__).parent / "fixtures" / "format-1-options"
    monkeypatch.chdir(shutil.copytree(fixture, tmp_path / "copy"))
    keys = {"devices": "cpu", "dry_run": True}
    if start == "over":
        keys["resume_from_checkpoint"] = False
    else:
        Path("lora-fp16/run.json").unlink()
        damaged = shutil.copytree("lora-fp16/checkpoint-4", "lora-fp16/checkpoint-8")
        Path(damaged, "checkpoint.json").write_text("{")
    plan = run(keys, command="lora-fp16.yaml").stdout
    assert plan_line(plan, "LoRA").endswith("frozen in fp32")
    assert bool(plan_line(plan, "resuming")) == (start != "over")


def test_a_named_checkpoint_keeps_its_precision(job, tmp_path):
    first = train(job | {"max_minutes": 1e-6}, tmp_path / "first", env=AMPERE, expect=75)
    job |= {"resume_from_checkpoint": checkpoint(first, first.checkpoints()[0]).folder}
    on_cpus = train(job | {"devices": "cpu"}, tmp_path / "cpu")
    assert plan_line(log_of(on_cpus), "precision").startswith("bf16")
    refusal = run(job | {"output_dir": tmp_path / "old"}, env=TURING, expect=2)
    assert "began in bf16, which needs sm80" in the_error(refusal.stderr)


@pytest.mark.parametrize("held", [None, "float32"])
def test_fp16_lora_holds_its_frozen_weights_in_half_precision(held, tmp_path):
    case = small_case(tmp_path, "llama")
    keys = case.keys | {"fp16": True, "lora_rank": 2, "max_steps": 2, "frozen_dtype": held}
    train(keys | {"max_minutes": 1e-6}, tmp_path / "out", expect=75)
    output = train(keys, tmp_path / "out")
    assert plan_line(log_of(output), "LoRA").endswith("fp32" if held else "fp16")
    name = "model.layers.0.mlp.up_proj.weight"
    expected = case.model.state_dict()[name].numpy().astype(np.float32 if held else np.float16)
    np.testing.assert_array_equal(output.weights()[name], expected)


def test_mfu_is_pytorchs_flop_count_over_the_gpus_peak(tmp_path):
    # With one token to predict from, transformers computes nothing that is not needed.
    case = records_case(tmp_path, "gpt2", ["a"] * 8)
    keys = case.keys | ON_STAND_IN | {"max_steps": 1, "bf16": "auto"}
    output = train(keys, tmp_path / "out", env=AMPERE)
    with FlopCounterMode(display=False) as counter:
        case.model(input_ids=torch.ones(8, 1, dtype=torch.long)).logits.sum().backward()

    [row] = output.rows("mfu")
    seconds = row["tokens_seen"] / row["tokens_per_second"]
    assert row["mfu"] * seconds * 312e12 == pytest.approx(counter.get_total_flops(), rel=1e-6)
    assert re.search(r"tokens/s  [\d.]+% MFU", log_of(output))
    assert "Share of peak FLOP/s" in (output.folder / "report.html").read_text()
    assert not train(keys, tmp_path / "unknown card").rows("mfu")

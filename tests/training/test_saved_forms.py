"""save_dtype, max_shard_size and merge_lora."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from support.faults import train_and_stop
from support.lora import adapter_of
from support.outcomes import assert_identical_runs, checkpoint, log_of, require_devices
from support.reference import language_model_loss, load_strictly, record_example
from support.runs import run, train
from support.scoring import evaluate
from support.small_cases import records_case, sentences
from support.tiny import write_jsonl

pytestmark = pytest.mark.gpu

SMALL_SHARDS = {"max_shard_size": "20KB"}
LORA = {"lora_rank": 4, "learning_rate": 1e-2}
# The model gets worse on these as it trains, so that the best is not the last.
HELD_OUT = ["QZX#JK@VW", "7$%^&*901"]


@pytest.fixture
def job(tmp_path):
    held_out = write_jsonl(tmp_path / "held_out.jsonl", [{"text": text} for text in HELD_OUT])
    keys = records_case(tmp_path, "llama").keys | {"validation_file": held_out}
    keys |= {"eval_strategy": "steps", "eval_steps": 2, "save_strategy": "steps", "save_steps": 2}
    return keys | {"max_steps": 6, "learning_rate": 3e-3}


def tensors_of(output):
    files = output.weight_files()
    return {name: x.clone() for file in files for name, x in load_file(file).items()}


def loss_in_transformers(folder, texts=HELD_OUT):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = load_strictly(AutoModelForCausalLM, folder).float()
    return language_model_loss(model, [record_example(tokenizer, text) for text in texts])


@pytest.mark.parametrize(
    ("keys", "ranks"),
    [
        ({"save_dtype": "bfloat16"}, 1),
        ({"save_dtype": "float16", "load_best_model_at_end": False} | SMALL_SHARDS, 1),
        ({"save_dtype": "bfloat16", "shard_model": True} | SMALL_SHARDS, 3),
        ({"save_dtype": "float32", "shard_model": True} | SMALL_SHARDS, 2),
    ],
)
def test_transformers_loads_it_with_the_reported_scores(job, keys, ranks, tmp_path):
    require_devices(ranks)
    texts = sentences(5, seed=9)
    test_file = write_jsonl(tmp_path / "test.jsonl", [{"text": text} for text in texts])
    output = train(job | keys | {"test_file": test_file}, tmp_path / "out", ranks)
    summary, dtype = output.summary(), getattr(torch, keys["save_dtype"])
    assert AutoModelForCausalLM.from_pretrained(output.folder).dtype == dtype
    assert summary["eval_loss"] == pytest.approx(loss_in_transformers(output.folder), rel=1e-5)
    expected = loss_in_transformers(output.folder, texts)
    assert summary["test_loss"] == pytest.approx(expected, rel=1e-5)

    assert summary["best_step"] < 6
    step = summary["best_step"] if keys.get("load_best_model_at_end", True) else 6
    exact = tensors_of(checkpoint(output, step))
    assert {tensor.dtype for tensor in exact.values()} == {torch.float32}
    saved = tensors_of(output)
    assert saved.keys() == exact.keys()
    assert all(torch.equal(saved[name], exact[name].to(dtype)) for name in exact)
    if "max_shard_size" in keys:
        shards = [load_file(file).values() for file in output.weight_files()]
        assert len(shards) > 1
        assert all(len(shard) == 1 or sum(x.nbytes for x in shard) <= 20_000 for shard in shards)


def test_resuming_is_exact_and_keeps_a_best_model_that_only_the_top_holds(job, tmp_path):
    keys = job | SMALL_SHARDS | {"save_dtype": "bfloat16", "save_strategy": "no"}
    keys |= {"save_steps": None}
    train_and_stop(keys, tmp_path / "out", rows=7)
    output = train(keys, tmp_path / "out")
    assert output.summary()["best_step"] < output.checkpoints()[0]
    assert_identical_runs(output, train(keys, tmp_path / "unbroken"))
    again = run(keys | {"output_dir": output.folder})
    assert "already finished" in again.stderr


@pytest.mark.parametrize(("first", "then"), [(SMALL_SHARDS, {}), ({}, SMALL_SHARDS)])
def test_the_form_may_change_on_resume(job, first, then, tmp_path):
    train_and_stop(job | first | {"save_dtype": "bfloat16"}, tmp_path / "out", rows=7)
    output, unbroken = train(job | then, tmp_path / "out"), train(job | then, tmp_path / "unbroken")
    saved, expected = tensors_of(output), tensors_of(unbroken)
    for name, tensor in expected.items():
        torch.testing.assert_close(saved[name], tensor)
    assert set(output.folder.glob("model-*")) <= set(output.weight_files())
    assert json.loads((output.folder / "config.json").read_text())["dtype"] == "float32"


def test_a_best_model_stays_the_best_when_its_form_changes(job, tmp_path):
    keys = job | {"save_strategy": "no", "save_steps": None}
    train_and_stop(keys | SMALL_SHARDS | {"save_dtype": "bfloat16"}, tmp_path / "out", rows=4)
    train_and_stop(keys, tmp_path / "out", rows=1)
    output = train(keys, tmp_path / "out")
    assert "is gone" not in log_of(output)
    assert (
        output.summary()["best_step"] == train(keys, tmp_path / "unbroken").summary()["best_step"]
    )


def test_a_smaller_shard_size_or_no_merging_applies_to_the_best_model_so_far(job, tmp_path):
    keys = job | LORA | {"max_shard_size": 40_000}
    before = len(train_and_stop(keys, tmp_path / "out", rows=7).weight_files())
    shutil.copytree(tmp_path / "out", tmp_path / "copy")
    assert 1 < before < len(train(keys | SMALL_SHARDS, tmp_path / "out").weight_files())
    assert not train(keys | {"merge_lora": "never"}, tmp_path / "copy").has_weights()


def test_a_failed_merge_loses_no_training(job, tmp_path):
    # Sharded or in 4 bits, `end` is the default.
    keys = job | LORA | {"merge_lora": "end", "save_strategy": "no", "save_steps": None}
    keys |= {"lora_alpha": 1e12, "eval_strategy": "no", "eval_steps": None}
    failed = run(keys | {"save_dtype": "float16", "output_dir": tmp_path / "out"}, expect=1)
    assert "too large for `save_dtype: float16`" in failed.stderr
    output = train(keys, tmp_path / "out")
    assert "after step 6, from" in log_of(output)
    assert output.has_weights()


def test_a_cut_off_shard_is_restored_and_overwriting_leaves_no_shard_behind(job, tmp_path):
    output = train(job | SMALL_SHARDS, tmp_path / "out")
    before, shard = tensors_of(output), output.weight_files()[1]
    shard.write_bytes(shard.read_bytes()[:-9])
    train(job | SMALL_SHARDS, output.folder)
    assert all(torch.equal(tensor, before[name]) for name, tensor in tensors_of(output).items())

    train(job | {"overwrite_output_dir": True}, output.folder)
    assert [file.name for file in output.folder.glob("model*")] == ["model.safetensors"]
    assert not (output.folder / "replaced").exists()


def test_merging_at_the_end_gives_the_same_model_from_small_checkpoints(job, tmp_path):
    always = train(job | LORA, tmp_path / "always")
    keys = job | LORA | {"merge_lora": "end"}
    assert not train_and_stop(keys, tmp_path / "out", rows=7).has_weights()
    output = train(keys, tmp_path / "out")
    assert output.summary()["best_step"] < 6
    assert_identical_runs(output, always)
    assert not any(checkpoint(output, step).has_weights() for step in output.checkpoints())
    sizes = [log_of(run).split("a checkpoint takes ")[1].split(",")[0] for run in (output, always)]
    assert sizes[0] != sizes[1]


def test_an_adapter_that_is_never_merged_is_the_folders_model(job, tmp_path):
    always = train(job | LORA, tmp_path / "always")
    keys = job | LORA | {"merge_lora": "never"}
    output = train(keys, tmp_path / "out")
    assert not list(output.folder.rglob("model*.safetensors"))
    for name, tensor in adapter_of(always).items():
        assert adapter_of(output)[name] == pytest.approx(tensor, abs=1e-6)
    assert "already finished" in run(keys | {"output_dir": output.folder}).stderr
    data = {"validation_file": job["validation_file"], "cache_dir": tmp_path / "cache"}
    scores = evaluate(data | {"model_name_or_path": output.folder})
    assert scores["eval_loss"] == pytest.approx(loss_in_transformers(always.folder), rel=1e-5)

    keys |= {"model_name_or_path": output.folder, "lora_rank": None, "load_in_4bit": True}
    assert adapter_of(train(keys, tmp_path / "more")).keys() == adapter_of(output).keys()
    onto_base = {"output_dir": job["model_name_or_path"], "overwrite_output_dir": True}
    assert "that this job starts from" in run(keys | onto_base, expect=2).stderr

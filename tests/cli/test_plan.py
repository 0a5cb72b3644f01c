"""`train plan`, and a dry run of a model that would not fit. tests/null_gpu checks the figures."""

import json
import re
import resource
import subprocess

import pytest
import torch
import transformers

from support.big_models import GEMMA_2B, LLAMA_8B, LLAMA_70B, QLORA
from support.runs import command_line, run
from support.tiny import tiny_job, write_jsonl

PASSES = {"block_size": 2048, "per_device_train_batch_size": 1, "bf16": "auto"}


def config_only(folder, config):
    (folder / "config.json").write_text(json.dumps(config))
    return {"model_name_or_path": folder} | PASSES


def plan(keys, gpus):
    return json.loads(run(keys | {"gpus": gpus, "as_json": True}, command="plan").stdout)


@pytest.mark.parametrize(
    ("config", "keys", "gpus", "settings"),
    [
        (LLAMA_8B, {}, "8xA100-40GB", ["shard_model"]),
        (LLAMA_8B, {}, "4xH100", ["gradient_checkpointing"]),
        (LLAMA_8B, {}, "8xH200", []),
        (LLAMA_8B, QLORA, "1x12GB", ["gradient_checkpointing"]),
        (LLAMA_70B, {}, "32xH100", ["shard_model", "gradient_checkpointing"]),
        (LLAMA_70B, QLORA, "H100", ["gradient_checkpointing"]),
    ],
)
def test_it_finds_settings_from_the_config_alone(config, keys, gpus, settings, tmp_path):
    answer = plan(config_only(tmp_path, config) | keys, gpus)
    assert answer["fits"]
    assert answer["settings"] == dict.fromkeys(settings, True)
    assert [path.name for path in tmp_path.iterdir()] == ["config.json"]


@pytest.mark.parametrize(
    ("config", "keys", "gpus", "cause"),
    [
        (GEMMA_2B, {}, "H100", "no soft cap"),
        ({"model_type": "gemma3_text"}, {}, "L40S", "cannot train heads of 256"),
        ({"model_type": "gemma3_text"}, {}, "H100", None),
        ({"model_type": "modernbert"}, {"bf16": False}, "H100", "computed and then masked"),
        ({"model_type": "modernbert"}, {}, "H100", None),
        (LLAMA_8B, {}, "T4", None),
    ],
)
def test_it_says_what_attention_costs_without_flash(config, keys, gpus, cause, tmp_path):
    keys = config_only(tmp_path, config) | keys | {"gpus": gpus}
    if config["model_type"] == "modernbert":
        keys |= {"task": "cross_encoder", "block_size": None, "max_length": 2048}
    lines = run(keys, command="plan").stdout.splitlines()
    said = [line for line in lines if line.startswith("  attention")]
    assert len(said) == bool(cause)
    for line in said:
        assert re.search(rf"{cause}.*An estimate: [1-9]\d*% more time", line)


def test_padding_and_the_mask_count_where_attention_needs_them(tmp_path):
    keys = config_only(tmp_path, {"model_type": "modernbert"}) | {"tokenizer_name": "bytes"}
    keys |= {"task": "text_classification", "block_size": None, "bf16": None, "fp16": True}
    keys |= {"per_device_train_batch_size": 8, "eval_strategy": "no", "auto_find_batch_size": False}

    def added_percent(lengths):
        rows = [{"text": "a" * length, "label": i % 2} for i, length in enumerate(lengths)]
        keys["train_file"] = write_jsonl(tmp_path / "a.jsonl", rows)
        said = run(keys | {"gpus": "T4"}, command="plan").stdout
        return int(re.findall(r"(\d+)% more time", said)[0])

    assert 5 * added_percent([1175] * 8) < added_percent([8000] + [200] * 7)
    mask_mb = 8 * 8000**2 * 2 / 2**20
    assert plan(keys, "T4")["memory_mb"] > plan(keys, "L4")["memory_mb"] + mask_mb


def test_sharded_state_is_sixteen_bytes_a_parameter_over_the_ranks(tmp_path):
    with torch.device("meta"):
        config = transformers.AutoConfig.for_model(**LLAMA_70B)
        parameters = transformers.AutoModelForCausalLM.from_config(config).num_parameters()
    parts = plan(config_only(tmp_path, LLAMA_70B), "32xH100")["memory_parts_mb"]
    state = parts["weights"] + parts["gradients"] + parts["optimizer"]
    assert state == pytest.approx(16 * parameters / 32 / 2**20, rel=0.001)


def test_it_lowers_the_micro_batch_first_and_keeps_the_global_batch(tmp_path):
    keys = config_only(tmp_path, LLAMA_8B) | QLORA | {"per_device_train_batch_size": 16}
    settings = plan(keys, "2xH100")["settings"]
    assert settings["global_batch_size"] == 32
    assert 1 < settings["per_device_train_batch_size"] < 16
    assert "gradient_checkpointing" not in settings
    assert plan(keys | settings, "2xH100")["settings"] == {}


def test_across_nodes_it_checkpoints_to_gather_the_model_less_often(tmp_path):
    keys = config_only(tmp_path, LLAMA_70B) | {"per_device_train_batch_size": 4}
    chosen, other = (
        plan(keys, "128xH100"),
        plan(keys | {"gradient_checkpointing": False}, "128xH100"),
    )
    assert chosen["settings"] == {"gradient_checkpointing": True, "shard_model": True}
    assert other["fits"]
    assert chosen["seconds_per_step"] < other["seconds_per_step"]


@pytest.mark.parametrize("key", ["shard_model", "gradient_checkpointing", "auto_find_batch_size"])
def test_an_explicit_false_stands(key, tmp_path):
    keys = config_only(tmp_path, LLAMA_70B) | {key: False}
    answer = plan(keys, "32xH100")
    assert not answer["fits"]
    assert not answer["settings"].get(key)


def test_a_job_that_cannot_fit_gets_advice(tmp_path):
    text = run(config_only(tmp_path, LLAMA_70B) | {"gpus": "2xH100"}, command="plan").stdout
    assert "no, not even with gradient_checkpointing: true, shard_model: true" in text
    assert "more ranks" in text
    assert "lora_rank" in text


def test_the_time_is_an_estimate_that_follows_the_steps_and_the_gpu(tmp_path):
    keys = config_only(tmp_path, LLAMA_8B) | {"max_steps": 100}
    fast, slow = plan(keys, "8xH100"), plan(keys, "8xA100-80GB")
    assert fast["seconds"] == pytest.approx(100 * fast["seconds_per_step"])
    # No step is faster than six FLOPs for each weight of a matmul and each token, at the peak rate.
    assert 6 * 7.5e9 * 2048 / 989e12 < fast["seconds_per_step"] < slow["seconds_per_step"]
    assert plan(keys, "8x80GB")["seconds"] is None
    assert plan(keys | {"max_steps": None}, "8xH100")["seconds"] is None
    assert "an estimate" in run(keys | {"gpus": "8xH100"}, command="plan").stdout


@pytest.mark.parametrize("task", ["causal_lm", "cross_encoder"])
def test_it_reads_small_data_and_writes_nothing(task, tmp_path):
    keys = tiny_job(task, tmp_path) | {"cache_dir": tmp_path / "cache", "num_train_epochs": 2}
    before = set(tmp_path.iterdir())
    assert plan(keys | {"output_dir": tmp_path / "out", "devices": "cuda"}, "T4")["steps"] == 12
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"gpus": "8xH900"}, "H100"), ({"gpus": "T4", "bf16": True}, "no bf16")],
)
def test_bad_requests_are_named(keys, message, tmp_path):
    result = run(config_only(tmp_path, LLAMA_8B) | keys, command="plan", expect=2)
    assert message in result.stderr


@pytest.mark.parametrize(
    ("program", "devices", "expected"),
    [("train", "cpu", "1xCPU"), ("train_stand_in", "auto", "3x"), ("train_stand_in", [0, 2], "2x")],
)
def test_without_gpus_it_plans_for_this_machine(program, devices, expected, tmp_path):
    keys = tiny_job("causal_lm", tmp_path) | {"devices": devices, "as_json": True}
    answer = json.loads(run(keys, 1, "plan", program=program).stdout)
    assert answer["gpus"].startswith(expected)
    assert answer["fits"]


def test_a_dry_run_allocates_no_model(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(LLAMA_70B))
    keys = tiny_job("causal_lm", tmp_path) | {"config_name": tmp_path, "dry_run": True}
    keys |= {"model_type": None, "config_overrides": None, "devices": "cpu"}
    result = subprocess.run(
        command_line(keys),
        capture_output=True,
        text=True,
        check=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (16 << 30, 16 << 30)),
    )
    assert "70,553,706,496 parameters" in result.stdout
    assert "each rank may need" in result.stderr

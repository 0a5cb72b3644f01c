"""Flags of Trainer and run_clm.py that have an effect, against their meaning there."""

import json
import shutil

import huggingface_hub
import pytest
import transformers

from hub.mock_hub import MODEL, MockHub
from support.agreement import assert_close
from support.faults import train_and_stop
from support.outcomes import assert_identical_runs, checkpoint, contents, log_of, the_error
from support.reference import language_model_loss, load_strictly
from support.runs import run, train
from support.small_cases import records_case
from support.tiny import tiny_job

SECRET = "hf_NotToBeWrittenDown"


@pytest.fixture
def hub():
    served = MockHub()
    yield served
    served.close()


@pytest.mark.parametrize("key", ["token", "use_auth_token"])
def test_the_token_is_sent_but_never_written_and_the_model_lands_in_cache_dir(hub, key, tmp_path):
    case = records_case(tmp_path, "llama")
    hub.push({file.name: file.read_bytes() for file in (tmp_path / "model").iterdir()})
    usual = tmp_path / "usual"
    env = {"HF_ENDPOINT": hub.front.url, "HF_HUB_CACHE": str(usual), "HF_TOKEN": "hf_other"}
    keys = case.keys | {"model_name_or_path": MODEL, key: SECRET, "max_steps": 1}
    result = run(keys | {"save_strategy": "epoch", "output_dir": tmp_path / "out"}, env=env)

    sent = {
        request.headers.get("Authorization") for request in hub.requests if request.server == "hub"
    }
    assert sent == {f"Bearer {SECRET}"}
    assert SECRET not in result.stderr
    assert not [
        path for path, data in contents(tmp_path).items() if SECRET.encode() in (data or b"")
    ]
    assert isinstance(
        huggingface_hub.try_to_load_from_cache(MODEL, "model.safetensors", keys["cache_dir"]), str
    )
    assert not usual.exists()


def test_do_eval_evaluates_once_at_the_end(tmp_path):
    case = records_case(tmp_path, "llama")
    keys = case.keys | {"validation_file": case.keys["train_file"], "num_train_epochs": 2}
    output = train(keys | {"do_train": True, "do_eval": True}, tmp_path / "out")
    assert [row["step"] for row in output.rows("eval_loss")] == [12]
    model = load_strictly(type(case.model), output.folder)
    assert_close("loss", output.summary()["eval_loss"], language_model_loss(model, case.examples))


def test_save_only_model_keeps_the_newest_optimizer_state_alone(tmp_path):
    job = tiny_job("causal_lm", tmp_path) | {"save_total_limit": 0}
    keys = job | {"save_only_model": True}
    train_and_stop(keys, tmp_path / "out", rows=9)
    output = train(keys, tmp_path / "out")
    assert_identical_runs(output, train(job, tmp_path / "whole"))
    assert output.checkpoints() == [6, 8, 12, 18]
    assert [file.parent.name for file in output.folder.glob("*/optimizer.*")] == ["checkpoint-18"]
    assert load_strictly(transformers.AutoModelForCausalLM, checkpoint(output, 6).folder)

    older = {"resume_from_checkpoint": checkpoint(output, 6).folder}
    train(keys | older, tmp_path / "new", expect=2)
    shutil.rmtree(checkpoint(output, 18).folder)
    (output.folder / "summary.json").unlink()
    stderr = run(keys | {"output_dir": output.folder, "dry_run": True}, expect=2).stderr
    assert "save_only_model has removed its optimizer state" in the_error(stderr)


def test_both_warm_up_keys_give_trainers_warm_up(tmp_path):
    both = {"warmup_steps": 2, "warmup_ratio": 0.5, "max_steps": 10}
    steps = transformers.TrainingArguments(tmp_path, use_cpu=True, **both).get_warmup_steps(10)
    rates = train(tiny_job("causal_lm", tmp_path) | both, tmp_path / "out").series("learning_rate")
    assert rates.index(max(rates)) == steps


def test_save_strategy_best_saves_at_each_new_best_and_at_the_end(tmp_path):
    job = tiny_job("causal_lm", tmp_path) | {"eval_steps": 1, "learning_rate": 0.3}
    output = train(job | {"save_strategy": "best", "save_total_limit": 0}, tmp_path / "out")
    losses = output.series("eval_loss")
    bests = {step for step in range(1, 19) if losses[step - 1] == min(losses[:step])}
    assert len(bests) < 17
    assert output.checkpoints() == sorted(bests | {18})


def test_flags_that_leave_the_result_the_same_get_a_note(tmp_path):
    job = tiny_job("causal_lm", tmp_path) | {"max_steps": 4, "devices": "cpu"}
    flags = {"report_to": "wandb", "group_by_length": True, "torch_dtype": "bfloat16"}
    output = train(job | flags | {"activation_checkpointing": True}, tmp_path / "out")
    assert_identical_runs(output, train(job, tmp_path / "plain"))
    for note in ("nothing is sent to wandb", "group_by_length true: ", "torch_dtype bfloat16: "):
        assert note in log_of(output)
    assert "gradient_checkpointing: true" in (output.folder / "job.yaml").read_text()


def test_split_batches_is_refused_inside_accelerator_config(tmp_path):
    (tmp_path / "accelerate.json").write_text(json.dumps({"split_batches": True}))
    job = tiny_job("causal_lm", tmp_path) | {"dry_run": True}
    stderr = run(job | {"accelerator_config": tmp_path / "accelerate.json"}, expect=2).stderr
    assert "split_batches is not supported" in the_error(stderr)
    run(job | {"accelerator_config": json.dumps({"split_batches": False})})

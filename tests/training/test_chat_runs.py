"""Chat and DPO jobs on several ranks, resumed, and served."""

import json
import math
import shutil

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from support.chat_cases import CHATML, chat_job, chat_rows, chat_tokenizer, preference_rows, turn
from support.faults import train_and_stop
from support.outcomes import assert_close_runs, assert_identical_runs, log_of, require_devices
from support.runs import STAND_IN, run, train
from support.scoring import evaluate
from support.tiny import write_jsonl

pytestmark = pytest.mark.gpu

SCHEDULE = {"max_steps": 6, "learning_rate": 1e-3, "eval_strategy": "steps", "eval_steps": 3}
# Like Qwen3's, it marks only the last answer, which makes several sequences of a chat.
THINKS_LAST = CHATML.replace(
    "{{ m.content }}",
    "{% if loop.last and m.role == 'assistant' %}<think></think>{% endif %}{{ m.content }}",
)
TAUGHT = {"Who?": "A fox.", "Where, then?": "Up a red hill."}


def job_of(task, folder):
    tokenizer = chat_tokenizer([THINKS_LAST])
    rows = preference_rows(as_messages=True) if task == "dpo" else chat_rows()
    return chat_job(folder, rows, tokenizer) | SCHEDULE | {"task": task, "dropout": 0.1}


def answer_in_transformers(folder, messages):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt"
    )
    with torch.no_grad():
        ids = AutoModelForCausalLM.from_pretrained(folder).generate(**inputs, max_new_tokens=30)
    return tokenizer.decode(ids[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)


@pytest.mark.parametrize("task", ["causal_lm", "dpo"])
def test_ranks_and_sharding_give_one_model(task, tmp_path):
    require_devices(3)
    job = job_of(task, tmp_path)
    one = train(job, tmp_path / "1")
    for ranks, sharded in ((2, False), (3, False), (2, True), (3, True)):
        other = train(job | {"shard_model": sharded}, tmp_path / f"{ranks}{sharded}", ranks)
        assert_close_runs(other, one)
        for key in ("rewards/margins", "eval_rewards/accuracies"):
            assert other.series(key) == pytest.approx(one.series(key), abs=1e-4)


@pytest.mark.parametrize(
    ("task", "keys"), [("causal_lm", {}), ("dpo", {}), ("dpo", {"lora_rank": 2})]
)
def test_resuming_is_exact(task, keys, tmp_path):
    job = job_of(task, tmp_path) | keys | {"logging_steps": 2}
    unbroken = train(job, tmp_path / "unbroken")
    train_and_stop(job, tmp_path / "out", rows=2)
    if task == "dpo" and not keys:  # The reference is in the checkpoint, not in these weights.
        AutoModelForCausalLM.from_pretrained(unbroken.folder).save_pretrained(tmp_path / "model")
    resumed = train(job, tmp_path / "out")
    assert_identical_runs(resumed, unbroken)
    assert resumed.series("logps/chosen") == pytest.approx(unbroken.series("logps/chosen"))


def test_dpo_on_the_stand_in_gives_the_cpus_model(tmp_path):
    job = job_of("dpo", tmp_path) | {"dropout": 0, "max_steps": 3}
    there = train(
        job | {STAND_IN: True, "devices": "auto", "shard_model": True}, tmp_path / "there", 2
    )
    assert_close_runs(there, train(job, tmp_path / "here"))


def test_dpo_is_reported_and_evaluated_against_its_start(tmp_path):
    job = job_of("dpo", tmp_path) | {"dropout": None}
    held_out = write_jsonl(tmp_path / "held.jsonl", preference_rows(as_messages=True)[:9])
    output = train(job | {"validation_file": held_out, "test_file": held_out}, tmp_path / "out")
    assert output.series("loss")[0] == pytest.approx(math.log(2), abs=1e-5)
    assert output.series("rewards/accuracies")[0] == 0
    summary = output.summary()
    assert summary["test_rewards/margins"] == pytest.approx(summary["eval_rewards/margins"])
    assert summary["eval_rewards/margins"] > 0
    assert "rewards/accuracies" in (output.folder / "report.html").read_text()
    keys = {"task": "dpo", "validation_file": held_out, "cache_dir": tmp_path / "cache"}
    scores = evaluate(keys | {"model_name_or_path": output.folder})
    assert scores["eval_loss"] == pytest.approx(summary["eval_loss"], rel=1e-5)
    assert "learning rate 1e-06" in run(job | {"learning_rate": None, "dry_run": True}).stdout


def test_qlora_dpo_is_evaluated_against_its_4_bit_start(tmp_path):
    job = job_of("dpo", tmp_path) | {"dropout": None, "lora_rank": 4, "load_in_4bit": True}
    output = train(job | {"validation_file": job["train_file"]}, tmp_path / "out")
    keys = {"task": "dpo", "validation_file": job["train_file"], "cache_dir": tmp_path / "cache"}
    keys |= {"model_name_or_path": output.folder}
    assert evaluate(keys)["eval_loss"] == pytest.approx(output.summary()["eval_loss"], rel=1e-4)
    assert "beta differs from the run's" in run(keys | {"beta": 0.5}, 1, "eval").stderr


def test_dpo_leaves_a_continued_adapters_dropout_off(tmp_path):
    lora = {"dropout": None, "lora_rank": 4, "lora_dropout": 0.5, "learning_rate": 0.05}
    tuned = train(job_of("causal_lm", tmp_path) | lora, tmp_path / "tuned")
    rows = write_jsonl(tmp_path / "pairs.jsonl", preference_rows(as_messages=True))
    job = {"task": "dpo", "model_name_or_path": tuned.folder / "adapter", "train_file": rows}
    output = train(job | {"max_steps": 1}, tmp_path / "out")
    assert output.series("loss") == [pytest.approx(math.log(2), abs=1e-5)]


def test_a_templates_date_is_fixed_when_the_run_starts(tmp_path):
    tokenizer = chat_tokenizer(["{{ strftime_now('%d %b %Y') }}" + CHATML])
    job = chat_job(tmp_path, chat_rows(), tokenizer) | SCHEDULE
    # These zones are never on the same day.
    early, late = {"TZ": "AAA12"}, {"TZ": "BBB-14"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", early["TZ"])
        unbroken = train(job, tmp_path / "unbroken")
        train_and_stop(job, tmp_path / "out", rows=2)
    assert_identical_runs(train(job, tmp_path / "out", env=late), unbroken)
    assert train(job, tmp_path / "later", env=late).series() != unbroken.series()


@pytest.mark.parametrize("donor", ["file", "folder"])
def test_a_base_model_that_is_given_a_template_answers_and_stops(donor, tmp_path):
    rows = [{"messages": [turn("user", q), turn("assistant", a)]} for q, a in TAUGHT.items()]
    job = chat_job(tmp_path, rows * 4, chat_tokenizer(marked=False))
    chat_tokenizer().save_pretrained(tmp_path / "folder")
    shutil.copy(tmp_path / "folder" / "chat_template.jinja", tmp_path / "file")
    job |= {"chat_template": tmp_path / donor, "max_steps": 120, "learning_rate": 1e-2}
    job |= {"validation_file": job["train_file"], "eval_strategy": "steps", "eval_steps": 120}
    output = train(job | {"sample_prompts": "Who?"}, tmp_path / "out")
    assert 'is answered with "A fox."' in log_of(output)

    keys = {"model_name_or_path": output.folder}
    for question, answer in TAUGHT.items():
        assert answer_in_transformers(output.folder, [turn("user", question)]) == answer
        assert run(keys | {"prompt": question, "chat": True}, 1, "generate").stdout == answer + "\n"
    assert "Pass --chat" in run(keys | {"prompt": "Who?"}, 1, "generate").stderr


@pytest.mark.parametrize(
    ("ranks", "keys"), [(1, {}), (3, {"per_device_eval_batch_size": 2}), (2, {"shard_model": True})]
)
def test_a_file_of_chats_is_answered_in_batches_as_in_transformers(ranks, keys, tmp_path):
    require_devices(ranks)
    rows = chat_rows()[:7]
    job = chat_job(tmp_path, rows)
    model = job["model_name_or_path"]
    keys = keys | {
        "model_name_or_path": model,
        "input_file": job["train_file"],
        "max_new_tokens": 30,
    }
    lines = run(keys, ranks, "generate").stdout.splitlines()
    config = json.loads((model / "generation_config.json").read_text())
    config["eos_token_id"] = [config["eos_token_id"], chat_tokenizer().encode("<|im_end|>")[0]]
    (model / "generation_config.json").write_text(json.dumps(config))
    expected = [answer_in_transformers(model, row["messages"][:-1]) for row in rows]
    assert [json.loads(line)["text"] for line in lines] == expected

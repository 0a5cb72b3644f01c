"""A task is one file and one registry entry: added_task_probe.cpp adds one, on two sequences."""

import json

import numpy as np
import pytest
import torch
from torch.nn import functional
from transformers import AutoTokenizer

from support import reference
from support.agreement import assert_steps_agree
from support.outcomes import assert_close_runs
from support.reference import IGNORED, Case, logits_and_loss
from support.runs import run, train
from support.small_cases import ROWS, plain_keys, sentences
from support.small_models import save_small_model
from support.tiny import write_jsonl

BETA = 0.05
PROGRAM = "added_task_probe"


def dialogue_example(tokenizer, text):
    ids, labels = [], []
    for number, turn in enumerate(text.split("|")):
        own = tokenizer(turn, add_special_tokens=False)["input_ids"]
        ids += own
        labels += own if number % 2 else [IGNORED] * len(own)
    return {"input_ids": ids, "labels": labels}


def margins_and_loss(model, examples, _loss=None):
    def log_probability(dialogue):
        logits, mean_loss = logits_and_loss(model, [dialogue])
        return -mean_loss * len(logits)

    margins = BETA * torch.stack(
        [log_probability(one["chosen"]) - log_probability(one["rejected"]) for one in examples]
    )
    return margins, -functional.logsigmoid(margins).mean()


@pytest.fixture
def case(tmp_path):
    model = save_small_model(tmp_path / "model", "llama")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "model")
    turns = iter(sentences(10 * ROWS, most_words=3))

    def dialogue(count):
        return "|".join(next(turns) for _ in range(count))

    # One or two target spans, which end the dialogue or are followed by more text.
    rows = [{"chosen": dialogue(2 + i % 4), "rejected": dialogue(2 + i % 3)} for i in range(ROWS)]
    keys = plain_keys(tmp_path / "model", write_jsonl(tmp_path / "train.jsonl", rows))
    examples = [{k: dialogue_example(tokenizer, text) for k, text in row.items()} for row in rows]
    return Case(keys | {"task": "preference"}, model, examples)


def test_it_trains_as_pytorch_does(case, tmp_path, monkeypatch):
    monkeypatch.setattr(reference, "logits_and_loss", margins_and_loss)
    assert_steps_agree(case, tmp_path, program=PROGRAM)


def test_it_evaluates_as_pytorch_does(case):
    keys = case.keys | {"validation_file": case.keys["train_file"]}
    scores = json.loads(run(keys, command="eval", program=PROGRAM).stdout)
    with torch.no_grad():
        margins, loss = margins_and_loss(case.model, case.examples)
    assert scores["eval_samples"] == ROWS
    ours = [scores["eval_loss"], scores["eval_margin"]]
    np.testing.assert_allclose(ours, [loss.item(), margins.mean().item()], atol=1e-5)


def test_ranks_and_a_resume_give_the_same_model_with_dropout(case, tmp_path):
    keys = case.keys | {
        "dropout": 0.1,
        "shuffle": True,
        "max_steps": 6,
        "learning_rate": 1e-3,
        "eval_strategy": "epoch",
        "save_strategy": "epoch",
        "metric_for_best_model": "margin",
    }
    alone = train(keys, tmp_path / "alone", program=PROGRAM)
    train(keys | {"max_minutes": 1e-6}, tmp_path / "shared", 3, program=PROGRAM, expect=75)
    shared = train(keys, tmp_path / "shared", 2, program=PROGRAM)
    assert_close_runs(shared, alone)
    assert "task: preference" in (shared.folder / "job.yaml").read_text()


@pytest.mark.parametrize(
    ("command", "keys", "message"),
    [
        ("", {"block_size": 8}, "block_size is for task causal_lm, but the task is preference"),
        ("", {"task": "causal_lm", "metric_for_best_model": "margin"}, "needs task preference"),
        (
            "",
            {"task": "other"},
            "one of causal_lm, cross_encoder, dpo, text_classification, preference",
        ),
        ("generate", {"prompt": "a"}, "`train generate` is for task causal_lm"),
    ],
)
def test_the_job_checks_know_it(command, keys, message, tmp_path):
    job = plain_keys("model", tmp_path / "train.jsonl") | {"output_dir": tmp_path / "out"}
    result = run(job | {"task": "preference"} | keys, command=command, program=PROGRAM, expect=2)
    assert message in result.stderr

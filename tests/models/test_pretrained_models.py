"""Real models, by their Hub names, against transformers and sentence-transformers."""

import csv
import json
import math

import pytest
import transformers
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import AutoModelForCausalLM, AutoTokenizer

from support import reference
from support.agreement import SLOW, assert_close, assert_first_step_agrees
from support.runs import run, train
from support.scoring import predicted_scores, scores
from support.small_cases import plain_keys
from support.tiny import write_jsonl

pytestmark = pytest.mark.hub

GPT2 = "openai-community/gpt2"
DISTILGPT2 = "distilbert/distilgpt2"
MINILM = "cross-encoder/ms-marco-MiniLM-L6-v2"


def copy_start(source, characters, target):
    text = source.read_text(encoding="utf-8")[:characters]
    target.write_text(text, encoding="utf-8")
    return text


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_gpt2_has_the_same_loss_on_wikitext(tmp_path, shared_data):
    """A full block and a short one; the whole file would take half an hour on a core."""
    file = tmp_path / "wiki.txt"
    text = copy_start(
        shared_data / "wikitext-2-raw/wiki.valid.raw", 60_000 if SLOW else 5_000, file
    )
    keys = {"model_name_or_path": GPT2, "validation_file": file, "cache_dir": tmp_path}
    ours = json.loads(run(keys, command="eval", timeout=900).stdout)

    blocks = reference.block_examples(AutoTokenizer.from_pretrained(GPT2), text, 1024)
    loss = reference.language_model_loss(AutoModelForCausalLM.from_pretrained(GPT2), blocks)
    print(f"loss {loss:.6f} on {sum(len(block['labels']) for block in blocks)} tokens")
    assert ours["eval_samples"] == len(blocks) > 1
    assert_close("eval_loss", ours["eval_loss"], loss)
    assert ours["eval_perplexity"] == pytest.approx(math.exp(loss), rel=1e-4)


def test_gpt2_writes_the_same_greedy_text():
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(GPT2),
        AutoTokenizer.from_pretrained(GPT2),
    )
    prompts = ["The history of the steam engine begins", "Grüße aus München 🙂\n\ndef main():"]
    tokens = 100 if SLOW else 20
    for prompt in prompts:
        keys = {"model_name_or_path": GPT2, "prompt": prompt, "max_new_tokens": tokens}
        expected = reference.greedy_text(model, tokenizer, prompt, tokens)
        assert run(keys, command="generate").stdout == expected + "\n"


def assert_tensorboard_shows_the_metrics(output):
    events = EventAccumulator(str(output.folder / "runs")).Reload()
    tags = {"train/loss": "loss", "train/learning_rate": "learning_rate", "eval/loss": "eval_loss"}
    for tag, key in tags.items():
        expected = [(row["step"], pytest.approx(row[key])) for row in output.rows(key)]
        assert [(event.step, event.value) for event in events.Scalars(tag)] == expected


def test_distilgpt2_learns_on_two_ranks_and_loads_back(tmp_path, shared_data):
    plays = shared_data / "tinyshakespeare/input.txt"
    text = copy_start(plays, 3_000, tmp_path / "plays.txt")
    keys = {
        "model_name_or_path": DISTILGPT2,
        "train_file": tmp_path / "plays.txt",
        "block_size": 48,
    }
    keys |= {"validation_split_percentage": 20, "eval_on_start": True, "save_strategy": "no"}
    keys |= {"per_device_train_batch_size": 1, "max_steps": 5, "learning_rate": 1e-4}
    output = train(keys, tmp_path / "out", ranks=2)

    before, after = output.series("eval_loss")
    print(f"eval_loss from {before:.3f} to {after:.3f}")
    assert after < before - 0.1
    model = reference.load_strictly(AutoModelForCausalLM, output.folder)
    blocks = reference.block_examples(AutoTokenizer.from_pretrained(output.folder), text, 48)
    held_out = blocks[-round(0.2 * len(blocks)) :]
    assert_close("eval_loss", after, reference.language_model_loss(model, held_out))
    assert output.summary()["eval_loss"] == after
    assert_tensorboard_shows_the_metrics(output)


def test_minilm_gives_the_same_scores(tmp_path, shared_data):
    rows = read_rows(shared_data / "trecqa/dev.csv")[1 :: 1 if SLOW else 20]
    pairs = [(question, answer) for question, _, answer in rows]
    pairs.append((pairs[0][0], " ".join(answer for _, answer in pairs[:40])))  # Cut at 512 tokens.
    assert_close("scores", scores(MINILM, pairs, tmp_path), predicted_scores(MINILM, pairs))


def test_minilm_has_the_same_gradients(tmp_path, shared_data):
    rows = [
        (a, b, float(score) / 5) for a, b, score in read_rows(shared_data / "stsb/stsb-en-dev.csv")
    ]
    rows = rows[::200]
    names = ("sentence1", "sentence2", "label")
    file = write_jsonl(
        tmp_path / "train.jsonl", [dict(zip(names, row, strict=True)) for row in rows]
    )
    tokenizer = AutoTokenizer.from_pretrained(MINILM)
    case = reference.Case(
        plain_keys(MINILM, file) | {"task": "cross_encoder"},
        transformers.AutoModelForSequenceClassification.from_pretrained(MINILM),
        [reference.pair_example(tokenizer, *row) for row in rows],
        "bce",
    )
    assert_first_step_agrees(case, tmp_path)

"""A real Llama-style model, by its Hub name, against transformers."""

import json

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from support import reference
from support.agreement import SLOW, assert_close
from support.four_bits import dequantize_blocks
from support.runs import run, train
from support.tiny import write_jsonl

pytestmark = pytest.mark.hub

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def problems(shared_data):
    lines = (shared_data / "gsm8k/test.jsonl").read_text().splitlines()
    return sorted(map(json.loads, lines), key=lambda row: len(row["question"] + row["answer"]))


def test_greedy_text_matches_transformers(problems):
    model = AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    turn = [{"role": "user", "content": problems[0]["question"]}]
    prompt = tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
    tokens = 100 if SLOW else 20
    keys = {"model_name_or_path": SMOL, "prompt": prompt, "max_new_tokens": tokens}
    expected = reference.greedy_text(model, tokenizer, prompt, tokens)
    assert run(keys, command="generate").stdout == expected + "\n"


LORA = {"learning_rate": 3e-3, "lora_rank": 8}


@pytest.mark.parametrize(
    "keys",
    [{"learning_rate": 1e-4}, LORA, LORA | {"load_in_4bit": True}],
    ids=["full", "lora", "4bit"],
)
def test_it_has_the_same_loss_and_learns_gsm8k(keys, problems, tmp_path):
    held_out = problems[: 64 if SLOW else 4]
    keys = keys | {
        "model_name_or_path": SMOL,
        "train_file": write_jsonl(tmp_path / "train.jsonl", problems[len(held_out) :]),
        "validation_file": write_jsonl(tmp_path / "validation.jsonl", held_out),
        "prompt_column": "question",
        "response_column": "answer",
        "shuffle": False,
        "per_device_train_batch_size": 2,
        "max_steps": 30 if SLOW else 4,
        "eval_on_start": True,
        "save_strategy": "no",
    }
    output = train(keys, tmp_path / "out")
    before, after = output.series("eval_loss")
    print(f"eval_loss from {before:.3f} to {after:.3f}")
    assert after < before - 0.1

    tokenizer = AutoTokenizer.from_pretrained(output.folder)
    assert tokenizer.chat_template == AutoTokenizer.from_pretrained(SMOL).chat_template
    examples = [reference.record_example(tokenizer, r["answer"], r["question"]) for r in held_out]
    base = AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    if "load_in_4bit" in keys:
        dequantize_blocks(base)
    assert_close("first loss", before, reference.language_model_loss(base, examples))
    saved = reference.load_strictly(AutoModelForCausalLM, output.folder)
    assert_close("last loss", after, reference.language_model_loss(saved, examples))

"""A job's examples as a user of transformers would tokenize them."""

import json
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer, PreTrainedTokenizerFast

from bench.flops import Example
from bench.jobs import read_pairs, read_rows

NO_TARGET = -100

Row = dict[str, Any]


def is_cross_encoder(keys: dict[str, Any]) -> bool:
    return keys.get("task") == "cross_encoder"


def load_tokenizer(keys: dict[str, Any]) -> Any:
    special = {key: keys[key] for key in ("bos_token", "eos_token", "pad_token") if key in keys}
    # AutoTokenizer drops the Digits step of SmolLM2's tokenizer.json, which changes a few lengths.
    kind = PreTrainedTokenizerFast if "prompt_column" in keys else AutoTokenizer
    tokenizer: Any = kind.from_pretrained(keys["model_name_or_path"], **special)
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    return tokenizer


def tokenize(keys: dict[str, Any], tokenizer: Any) -> list[Row]:
    """The whole training file, in its order."""
    if is_cross_encoder(keys):
        return pairs(keys, tokenizer)
    if "prompt_column" in keys:
        return answers(keys, tokenizer)
    sequences = blocks(keys, tokenizer) if "block_size" in keys else records(keys, tokenizer)
    return [language_row(ids, ids) for ids in sequences]


def step_examples(keys: dict[str, Any], batch: int, steps: int) -> list[list[Example]]:
    """The sizes of the examples in the first steps."""
    rows = tokenize(keys, load_tokenizer(keys))
    if len(rows) < batch * steps:
        raise SystemExit(f"{keys['train_file']} has too few examples for {steps} steps of {batch}.")

    def size(row: Row) -> Example:
        if is_cross_encoder(keys):
            return Example(len(row["input_ids"]), 1)
        return Example(len(row["input_ids"]), sum(i != NO_TARGET for i in row["labels"][1:]))

    return [[size(row) for row in rows[i * batch : (i + 1) * batch]] for i in range(steps)]


def language_row(ids: list[int], labels: list[int]) -> Row:
    return {"input_ids": ids, "attention_mask": [1] * len(ids), "labels": labels}


def blocks(keys: dict[str, Any], tokenizer: Any) -> list[list[int]]:
    ids = tokenizer(Path(keys["train_file"]).read_text(encoding="utf-8-sig"))["input_ids"]
    size = keys["block_size"]
    return [ids[start : start + size] for start in range(0, len(ids) - size + 1, size)]


def records(keys: dict[str, Any], tokenizer: Any) -> list[list[int]]:
    header, *rows = read_rows(Path(keys["train_file"]))
    column = header.index(keys["text_column"])
    texts = [tokenizer.bos_token + row[column] + tokenizer.eos_token for row in rows]
    return list(tokenizer(texts, truncation=True, max_length=keys["max_length"])["input_ids"])


def answers(keys: dict[str, Any], tokenizer: Any) -> list[Row]:
    with Path(keys["train_file"]).open(encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    prompts = tokenizer([row[keys["prompt_column"]] for row in rows])["input_ids"]
    texts = [row[keys["response_column"]] + tokenizer.eos_token for row in rows]
    responses = tokenizer(texts, add_special_tokens=False)["input_ids"]
    cut = slice(keys.get("max_length"))
    return [
        language_row((prompt + response)[cut], ([NO_TARGET] * len(prompt) + response)[cut])
        for prompt, response in zip(prompts, responses, strict=True)
    ]


def pairs(keys: dict[str, Any], tokenizer: Any) -> list[Row]:
    texts, labels = read_pairs(keys, "train_file")
    columns = {**tokenizer(texts, truncation=True), "labels": labels}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

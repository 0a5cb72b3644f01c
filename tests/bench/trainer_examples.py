"""A job's model and examples as a user of transformers would prepare them."""

from pathlib import Path
from typing import Any

import torch
from transformers import (
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    DataCollatorForSeq2Seq,
    DataCollatorWithPadding,
    default_data_collator,
)

from bench.jobs import read_pairs, read_rows


def trainer_parts(keys: dict[str, Any]) -> dict[str, Any]:
    """The arguments of Trainer that depend on the task."""
    return pair_parts(keys) if keys.get("task") == "cross_encoder" else language_parts(keys)


def language_parts(keys: dict[str, Any]) -> dict[str, Any]:
    folder = keys["model_name_or_path"]
    special = {key: keys[key] for key in ("bos_token", "eos_token", "pad_token") if key in keys}
    tokenizer: Any = AutoTokenizer.from_pretrained(folder, **special)
    model: Any = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    model.resize_token_embeddings(len(tokenizer))
    in_blocks = "block_size" in keys
    sequences = blocks(keys, tokenizer) if in_blocks else records(keys, tokenizer)
    return {
        "model": model,
        "train_dataset": [
            {"input_ids": ids, "attention_mask": [1] * len(ids), "labels": ids} for ids in sequences
        ],
        "data_collator": default_data_collator if in_blocks else DataCollatorForSeq2Seq(tokenizer),
    }


def blocks(keys: dict[str, Any], tokenizer: Any) -> list[list[int]]:
    ids = tokenizer(Path(keys["train_file"]).read_text(encoding="utf-8-sig"))["input_ids"]
    size = keys["block_size"]
    return [ids[start : start + size] for start in range(0, len(ids) - size + 1, size)]


def records(keys: dict[str, Any], tokenizer: Any) -> list[list[int]]:
    header, *rows = read_rows(Path(keys["train_file"]))
    column = header.index(keys["text_column"])
    texts = [tokenizer.bos_token + row[column] + tokenizer.eos_token for row in rows]
    return list(tokenizer(texts, truncation=True, max_length=keys["max_length"])["input_ids"])


def pair_parts(keys: dict[str, Any]) -> dict[str, Any]:
    folder = keys["model_name_or_path"]
    tokenizer: Any = AutoTokenizer.from_pretrained(folder)
    pairs, labels = read_pairs(keys, "train_file")
    return {
        "model": AutoModelForSequenceClassification.from_pretrained(folder, dtype=torch.float32),
        "train_dataset": [
            {**tokenizer(*pair, truncation=True), "labels": label}
            for pair, label in zip(pairs, labels, strict=True)
        ],
        "data_collator": DataCollatorWithPadding(tokenizer),
        "compute_loss_func": binary_cross_entropy,
    }


def binary_cross_entropy(
    outputs: Any, labels: torch.Tensor, num_items_in_batch: torch.Tensor
) -> torch.Tensor:
    loss = torch.nn.functional.binary_cross_entropy_with_logits
    return loss(outputs.logits.view(-1), labels, reduction="sum") / num_items_in_batch

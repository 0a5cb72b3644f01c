"""Jobs on small random models, each with its PyTorch equivalent."""

import random
from pathlib import Path
from typing import Any

from transformers import AutoModelForSequenceClassification, AutoTokenizer

from support.reference import Case, block_examples, pair_example, record_example
from support.small_models import CHARACTERS, DECODERS, PAIR_LENGTH, save_small_model
from support.tiny import pair_rows, sentence, write_jsonl

ROWS = 43  # An epoch ends with a short batch.


def plain_keys(model: Path | str, train_file: Path) -> dict[str, Any]:
    """Nothing random, and several micro-batches in a step."""
    return {
        "model_name_or_path": model,
        "train_file": train_file,
        "cache_dir": train_file.parent / "cache",
        "shuffle": False,
        "dropout": 0,
        "eval_strategy": "no",
        "save_strategy": "no",
        "global_batch_size": 8,
        "per_device_train_batch_size": 3,
    }


def sentences(count: int = ROWS, seed: int = 0, most_words: int = 9) -> list[str]:
    draw = random.Random(seed)
    return [sentence(draw, most_words) for _ in range(count)]


def records_case(folder: Path, family: str, texts: list[str] | None = None, **config: Any) -> Case:
    model = save_small_model(folder / "model", family, **config)
    tokenizer = AutoTokenizer.from_pretrained(folder / "model")
    texts = texts or sentences()
    file = write_jsonl(folder / "train.jsonl", [{"text": text} for text in texts])
    examples = [record_example(tokenizer, text) for text in texts]
    return Case(plain_keys(folder / "model", file), model, examples)


def blocks_case(folder: Path, family: str) -> Case:
    model = save_small_model(folder / "model", family)
    text = "\n".join(sentences())
    (folder / "train.txt").write_text(text)
    keys = plain_keys(folder / "model", folder / "train.txt") | {"block_size": 40}
    examples = block_examples(AutoTokenizer.from_pretrained(folder / "model"), text, 40)
    return Case(keys, model, examples)


def responses_case(folder: Path, family: str) -> Case:
    model = save_small_model(folder / "model", family)
    tokenizer = AutoTokenizer.from_pretrained(folder / "model")
    turns = list(zip(sentences(seed=1, most_words=6), sentences(most_words=6), strict=True))
    file = write_jsonl(folder / "train.jsonl", [{"q": q, "a": a} for q, a in turns])
    keys = plain_keys(folder / "model", file) | {"prompt_column": "q", "response_column": "a"}
    return Case(keys, model, [record_example(tokenizer, a, prompt=q) for q, a in turns])


def pairs_case(folder: Path, family: str, loss: str = "bce", **config: Any) -> Case:
    classes = 3 if loss == "cross_entropy" else 1
    config.setdefault("auto_class", AutoModelForSequenceClassification)
    if family in DECODERS:
        config["pad_token_id"] = len(CHARACTERS)
    model = save_small_model(folder / "model", family, num_labels=classes, **config)
    tokenizer = AutoTokenizer.from_pretrained(folder / "model")
    rows: list[dict[str, Any]] = pair_rows(ROWS, 0)
    if classes > 1:
        rows = [row | {"label": len(row["a"]) % classes} for row in rows]
    keys = plain_keys(folder / "model", write_jsonl(folder / "train.jsonl", rows))
    keys |= {"task": "cross_encoder", "pair_columns": ["a", "b"], "loss": loss}
    keys |= {"max_length": PAIR_LENGTH} if family in DECODERS else {}
    tokenizer.model_max_length = PAIR_LENGTH
    examples = [pair_example(tokenizer, row["a"], row["b"], row["label"]) for row in rows]
    return Case(keys, model, examples, loss)


def small_case(folder: Path, family: str, **config: Any) -> Case:
    """Records or pairs, whichever the family trains on."""
    if family in DECODERS:
        return records_case(folder, family, **config)
    return pairs_case(folder, family, **config)

"""Made-up data for rerankers, in each layout."""

import random
from pathlib import Path
from typing import Any

from support.small_cases import plain_keys
from support.small_models import save_small_model
from support.tiny import sentence, write_jsonl

Rows = list[dict[str, Any]]


def positive_rows(count: int, negatives: int = 0, seed: int = 0, most_words: int = 9) -> Rows:
    draw = random.Random(seed)
    names = ["query", "positive", *(f"negative_{i + 1}" for i in range(negatives))]
    return [{name: sentence(draw, most_words) for name in names} for _ in range(count)]


def teacher_rows(count: int, labels: int, seed: int = 0) -> Rows:
    """Two negatives, with their two margins or with three scores."""
    draw = random.Random(seed)
    rows = positive_rows(count, 2, seed)
    return [row | {"label": [draw.gauss(0, 2) for _ in range(labels)]} for row in rows]


def list_rows(count: int, seed: int = 0, grades: tuple[int, ...] = (0, 0, 1, 2, 3)) -> Rows:
    """Lists of 2 to 7 different documents."""
    draw = random.Random(seed)
    rows = []
    for index in range(count):
        documents = list(dict.fromkeys(sentence(draw) for _ in range(draw.randint(2, 7))))
        query = f"{sentence(draw)} {'the ' * (index % 7)}".strip()
        labels = draw.choices(grades, k=len(documents))
        rows.append({"query": query, "docs": documents, "labels": labels})
    return rows


def as_pairs(rows: Rows) -> Rows:
    return [
        {"qid": index, "query": row["query"], "passage": document, "label": label}
        for index, row in enumerate(rows)
        for document, label in zip(row["docs"], row["labels"], strict=True)
    ]


def ranking_job(folder: Path, rows: Rows, family: str = "bert") -> dict[str, Any]:
    """On a small random cross-encoder, in `folder / "model"`."""
    save_small_model(folder / "model", family)
    keys = plain_keys(folder / "model", write_jsonl(folder / "train.jsonl", rows))
    return keys | {"task": "cross_encoder"}

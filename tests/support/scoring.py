"""Scores of pairs, from `train score` and from sentence-transformers."""

import json
from pathlib import Path
from typing import Any

from support.runs import Keys, run
from support.tiny import write_jsonl

Pairs = list[tuple[str, str]]


def score_lines(keys: Keys, ranks: int = 1) -> list[dict[str, Any]]:
    return [json.loads(line) for line in run(keys, ranks, "score").stdout.splitlines()]


def scores(model: Path | str, pairs: Pairs, folder: Path, ranks: int = 1) -> list[Any]:
    file = write_jsonl(folder / "pairs.jsonl", [{"query": a, "passage": b} for a, b in pairs])
    keys = {"model_name_or_path": model, "input_file": file, "cache_dir": folder / "cache"}
    return [line["score"] for line in score_lines(keys, ranks)]


def predicted_scores(model: Path | str, pairs: Pairs) -> Any:
    from sentence_transformers import CrossEncoder  # Slow to import, and few tests need it.

    return CrossEncoder(str(model), device="cpu").predict(pairs, batch_size=4)


def evaluate(keys: Keys, ranks: int = 1) -> Any:
    return json.loads(run(keys, ranks, "eval").stdout)

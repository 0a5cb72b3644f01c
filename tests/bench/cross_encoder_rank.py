"""One process of CrossEncoderTrainer, with the order and report of trainer_rank."""

import csv
import json
import sys
from pathlib import Path
from typing import Any

from datasets import Dataset
from sentence_transformers.cross_encoder import (
    CrossEncoder,
    CrossEncoderTrainer,
    CrossEncoderTrainingArguments,
    losses,
)
from torch.utils.data import BatchSampler, SequentialSampler

from bench.harness import Steps
from bench.jobs import read_pairs, training_arguments
from bench.trainer_rank import Stopwatch, write_figures

# The pairs in one of LambdaLoss's passes. Its default, the number of queries, is far slower.
MINI_BATCH = 32


def read_lists(file: Path | str) -> list[dict[str, Any]]:
    """TREC-QA's rows, gathered by question."""
    lists: dict[str, dict[str, Any]] = {}
    with Path(file).open(newline="", encoding="utf-8") as lines:
        for row in csv.DictReader(lines):
            own = lists.setdefault(row["qtext"], {"query": row["qtext"], "docs": [], "labels": []})
            own["docs"].append(row["atext"])
            own["labels"].append(int(row["label"]))
    return list(lists.values())


def trainer_parts(keys: dict[str, Any]) -> dict[str, Any]:
    folder = str(keys["model_name_or_path"])
    model = CrossEncoder(
        folder, num_labels=1, max_length=keys.get("max_length"), device=keys["devices"]
    )
    if keys.get("loss") == "lambda":
        data = Dataset.from_list(read_lists(keys["train_file"]))
        loss = losses.LambdaLoss(model, mini_batch_size=MINI_BATCH)
        return {"model": model, "train_dataset": data, "loss": loss}
    pairs, labels = read_pairs(keys, "train_file")
    first, second = zip(*pairs, strict=True)
    data = Dataset.from_dict({"first": first, "second": second, "label": labels})
    return {"model": model, "train_dataset": data, "loss": losses.BinaryCrossEntropyLoss(model)}


def in_order(dataset: Any, batch_size: int, drop_last: bool, **_: Any) -> BatchSampler:
    return BatchSampler(SequentialSampler(dataset), batch_size, drop_last)


def main(folder: Path) -> None:
    order = json.loads((folder / "order.json").read_text())
    keys, stopwatch = order["keys"], Stopwatch(Steps(**order["steps"]))
    arguments = CrossEncoderTrainingArguments(
        output_dir=str(folder / "run"),
        save_strategy="no",
        logging_strategy="no",
        batch_sampler=in_order,
        **training_arguments(keys),
    )
    trainer = CrossEncoderTrainer(args=arguments, callbacks=[stopwatch], **trainer_parts(keys))
    loss = trainer.train().training_loss
    write_figures(folder, order, stopwatch, trainer, loss)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Trains the pairs job to its end, beside sentence-transformers with the same settings."""

import json
import os
import sys
import time
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
from datasets import Dataset
from scipy.stats import spearmanr
from sentence_transformers.cross_encoder import (
    CrossEncoder,
    CrossEncoderTrainer,
    CrossEncoderTrainingArguments,
)
from sentence_transformers.cross_encoder.evaluation import CrossEncoderCorrelationEvaluator
from sentence_transformers.cross_encoder.losses import BinaryCrossEntropyLoss

from bench.harness import Setting, first_gpu_only, open_setting, option_parser, progress
from bench.jobs import Job, read_pairs, reference_job, training_arguments
from bench.lockstep_side import launch
from bench.report import print_report
from support.runs import Output

GLOBAL_BATCH = 32


@dataclass(frozen=True)
class Outcome:
    ranks: int
    steps: int
    best_step: int
    dev_spearman: float
    test_scores: list[float]
    seconds: float


def predict(model: CrossEncoder, keys: dict[str, Any], file_key: str) -> list[float]:
    return [float(score) for score in model.predict(read_pairs(keys, file_key)[0])]


def spearman(scores: list[float], keys: dict[str, Any], file_key: str) -> float:
    return float(spearmanr(scores, read_pairs(keys, file_key)[1]).statistic)


def train_lockstep(job: Job, ranks: int, output: Output) -> Outcome:
    start = time.perf_counter()
    launch([job.file], {**job.flags, "output_dir": output.folder}, ranks)
    seconds = time.perf_counter() - start
    trained = {"model_name_or_path": output.folder, "input_file": job.flags["test_file"]}
    lines = launch(["score", job.file], {**job.flags, **trained}, ranks).stdout.splitlines()
    scores = [json.loads(line)["score"] for line in lines]
    summary = output.summary()
    best = summary["best_step"], summary["best_metric"]
    return Outcome(ranks, summary["steps"], *best, scores, seconds)


def train_reference(keys: dict[str, Any], setting: Setting) -> Outcome:
    start = time.perf_counter()
    os.environ.update(first_gpu_only())
    model = CrossEncoder(str(keys["model_name_or_path"]), device=setting.device)
    pairs, labels = read_pairs(keys, "train_file")
    first, second = zip(*pairs, strict=True)
    dev_pairs, dev_labels = read_pairs(keys, "validation_file")
    arguments = CrossEncoderTrainingArguments(
        output_dir=str(setting.scratch / "reference"),
        eval_strategy="epoch",
        save_strategy="epoch",
        load_best_model_at_end=True,
        metric_for_best_model="eval_dev_spearman",
        seed=keys["seed"],
        **training_arguments(keys | {"per_device_train_batch_size": GLOBAL_BATCH}),
    )
    trainer = CrossEncoderTrainer(
        model,
        arguments,
        train_dataset=Dataset.from_dict({"first": first, "second": second, "label": labels}),
        loss=BinaryCrossEntropyLoss(model),
        evaluator=CrossEncoderCorrelationEvaluator(list(map(list, dev_pairs)), dev_labels, "dev"),
    )
    with redirect_stdout(sys.stderr):
        trainer.train()
    seconds = time.perf_counter() - start
    state = trainer.state
    dev = spearman(predict(model, keys, "validation_file"), keys, "validation_file")
    if state.best_global_step is None or abs(dev - (state.best_metric or 0)) > 1e-4:
        sys.exit(f"The best epoch (dev Spearman {state.best_metric}) was not restored ({dev}).")
    scores = predict(model, keys, "test_file")
    return Outcome(1, state.global_step, state.best_global_step, dev, scores, seconds)


def table_row(program: str, outcome: Outcome, keys: dict[str, Any]) -> dict[str, object]:
    row = {
        "Program": program,
        "Ranks": outcome.ranks,
        "Steps": outcome.steps,
        "Best step": outcome.best_step,
        "Dev Spearman": f"{outcome.dev_spearman:.4f}",
        "Test Spearman": f"{spearman(outcome.test_scores, keys, 'test_file'):.4f}",
        "Minutes": f"{outcome.seconds / 60:.1f}",
    }
    progress(str(row))
    return row


def agreement(outcome: Outcome, output: Output, keys: dict[str, Any]) -> str:
    expected = predict(CrossEncoder(str(output.folder), device="cpu"), keys, "test_file")
    difference = np.abs(np.subtract(outcome.test_scores, expected)).max()
    return (
        f"On the {len(expected):,} test pairs, `CrossEncoder(output_dir).predict` and `train score`"
        f" differ by at most {difference:.1e}."
    )


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--only", choices=["lockstep", "sentence-transformers"])
    parser.add_argument("--ranks", type=int, default=2, help="Lockstep's; the global batch stays")
    parser.add_argument("--seed", type=int, default=42)
    options = parser.parse_args()
    flags = {"global_batch_size": GLOBAL_BATCH, "seed": options.seed}
    with open_setting(options) as setting:
        job = reference_job("pairs", setting)
        job = job.with_flags(flags | ({"max_steps": 2} if setting.small else {}))
        keys, rows = job.keys(), []
        notes = [
            f"`{job.file.name}` with {job.model_origin} on STS-B, a global batch of {GLOBAL_BATCH}"
            f" and seed {options.seed}. Each keeps its best epoch. The test Spearman is SciPy's."
        ]
        if options.only != "sentence-transformers":
            output = Output(setting.scratch / "lockstep")
            outcome = train_lockstep(job, options.ranks, output)
            rows.append(table_row("Lockstep", outcome, keys))
            notes.append(agreement(outcome, output, keys))
        if options.only != "lockstep":
            rows.append(table_row("sentence-transformers", train_reference(keys, setting), keys))
        print_report(setting, rows, notes, ["sentence-transformers", "transformers", "torch"])


if __name__ == "__main__":
    main()

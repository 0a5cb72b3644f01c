"""Times rerankers beside sentence-transformers, and compares what each learns from TREC-QA."""

import argparse
import json
import statistics
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import transformers
from sentence_transformers.cross_encoder import (
    CrossEncoder,
    CrossEncoderTrainer,
    CrossEncoderTrainingArguments,
)
from sentence_transformers.evaluation import SentenceEvaluator
from sklearn.metrics import average_precision_score

from bench.cross_encoder_rank import MINI_BATCH, read_lists, trainer_parts
from bench.harness import Setting, Steps, open_setting, option_parser, progress
from bench.jobs import ONLY_STEPS, Job, timed_job, training_arguments
from bench.lockstep_side import launch
from bench.report import print_report, print_table
from bench.side_by_side import compare_training
from support.hub_files import download_files
from support.programs import ROOT
from support.runs import Output

REFERENCE = "sentence-transformers"
MODERNBERT = "answerdotai/ModernBERT-base"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
STEPS = {"ranking": Steps(1, 12), "modernbert": Steps(1, 6)}
METHOD = (
    "Both sides take the same batches in fp32, on one rank. They take turns, and each figure is"
    f" the median of its runs. LambdaLoss has mini_batch_size {MINI_BATCH}."
)


def model_folder(name: str) -> Path:
    return download_files(name, ["config.json", "*token*.json", "model.safetensors"])


def ranking_job(setting: Setting) -> Job:
    files = {"train": "train", "validation": "dev", "test": "test"}
    flags = {f"{key}_file": setting.data / f"trecqa/{name}.csv" for key, name in files.items()}
    flags |= {"model_name_or_path": model_folder(ENCODER), "cache_dir": setting.scratch / "tokens"}
    job = Job(ROOT / "configs/ranking.yaml", flags | {"devices": setting.device, "bf16": False}, "")
    return job.with_flags({"per_device_train_batch_size": job.keys()["global_batch_size"]})


def timed(name: str, setting: Setting, steps: Steps) -> Job:
    if name == "ranking":
        return ranking_job(setting).with_flags({**ONLY_STEPS, "max_steps": steps.total})
    job = timed_job("pairs", setting, steps)
    return job.with_flags({"model_name_or_path": model_folder(MODERNBERT)})


def predict(model: CrossEncoder, file: Path) -> list[Any]:
    return [model.predict([(row["query"], doc) for doc in row["docs"]]) for row in read_lists(file)]


def mean_average_precision(scores: list[Any], file: Path) -> float:
    """Over the questions that have a right answer."""
    lists = zip(read_lists(file), scores, strict=True)
    return statistics.mean(
        float(average_precision_score(row["labels"], own))
        for row, own in lists
        if any(row["labels"])
    )


class MapEvaluator(SentenceEvaluator):
    def __init__(self, file: Path) -> None:
        super().__init__()
        self.primary_metric = "map"
        self.file = file

    def __call__(self, model: Any, *_: Any, **__: Any) -> dict[str, float]:
        return {"map": mean_average_precision(predict(model, self.file), self.file)}


def train_reference(job: Job, setting: Setting) -> CrossEncoder:
    keys = job.keys()
    transformers.set_seed(keys["seed"])  # For the new head.
    parts = trainer_parts(keys)
    arguments = CrossEncoderTrainingArguments(
        output_dir=str(setting.scratch / f"reference-{keys['seed']}"),
        eval_strategy="epoch",
        save_strategy="epoch",
        load_best_model_at_end=True,
        metric_for_best_model="eval_map",
        seed=keys["seed"],
        **training_arguments(keys),
    )
    evaluator = MapEvaluator(keys["validation_file"])
    with redirect_stdout(sys.stderr):
        CrossEncoderTrainer(args=arguments, evaluator=evaluator, **parts).train()
    return parts["model"]


def train_lockstep(job: Job, setting: Setting) -> tuple[CrossEncoder, float]:
    """The saved model, and how far its scores of the test data are from `train score`'s."""
    output = Output(setting.scratch / f"lockstep-{job.flags['seed']}")
    launch([job.file], {**job.flags, "output_dir": output.folder, "score_base_model": False}, 1)
    file = job.keys()["test_file"]
    asked = {"model_name_or_path": output.folder, "input_file": file, "cache_dir": setting.scratch}
    lines = launch(["score"], asked | {"devices": setting.device}, 1).stdout.splitlines()
    model = CrossEncoder(str(output.folder), device=setting.device)
    difference = np.concatenate(predict(model, file)) - [json.loads(x)["score"] for x in lines]
    return model, float(np.abs(difference).max())


def quality_row(program: str, seed: int, setting: Setting) -> dict[str, object]:
    job = ranking_job(setting).with_flags(
        {"seed": seed} | ({"max_steps": 2} if setting.small else {})
    )
    row: dict[str, object] = {"Program": program, "Seed": seed}
    start = time.perf_counter()
    if program == REFERENCE:
        model, difference = train_reference(job, setting), None
    else:
        model, difference = train_lockstep(job, setting)
    minutes = (time.perf_counter() - start) / 60
    for column, key in [("Development MAP", "validation_file"), ("Test MAP", "test_file")]:
        row[column] = f"{MapEvaluator(job.keys()[key])(model)['map']:.4f}"
    row["Minutes"] = f"{minutes:.1f}"
    row["CrossEncoder against train score"] = "" if difference is None else f"{difference:.1e}"
    progress(str(row))
    return row


def parse_options() -> argparse.Namespace:
    parser = option_parser(__doc__)
    parser.add_argument("--jobs", nargs="*", choices=list(STEPS), default=list(STEPS))
    parser.add_argument("--runs", type=int, default=3, help="of each side; 3 by default")
    parser.add_argument("--steps", type=int, help="timed steps of each run, after its warm-up")
    parser.add_argument("--seeds", nargs="*", type=int, default=[], help="to train to the end with")
    parser.add_argument("--only", choices=["Lockstep", REFERENCE], help="for --seeds")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    with open_setting(options) as setting:
        rows: list[dict[str, Any]] = []
        for name in options.jobs:
            steps = STEPS[name].chosen(options)
            other = (REFERENCE, "bench.cross_encoder_rank")
            job = timed(name, setting, steps)
            rows += compare_training(name, job, other, setting, steps, options.runs)
        if rows:
            print_report(setting, rows, [METHOD], [REFERENCE, "transformers", "torch"])
        programs = [options.only] if options.only else ["Lockstep", REFERENCE]
        if options.seeds:
            print_table([quality_row(x, seed, setting) for seed in options.seeds for x in programs])


if __name__ == "__main__":
    main()

"""The reference jobs in configs/, pointed at the public data sets."""

import csv
import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from bench.harness import Setting, Steps
from bench.models import Shape, find_model
from support.programs import ROOT
from support.runs import Keys

FILES = {
    "records": {"train_file": "netflix/netflix_titles.csv"},
    "blocks": {"train_file": "german/professor-unrat.utf8.txt"},
    "pairs": {
        "train_file": "stsb/stsb-en-train.csv",
        "validation_file": "stsb/stsb-en-dev.csv",
        "test_file": "stsb/stsb-en-test.csv",
    },
    "answers": {"train_file": "gsm8k/test.jsonl"},
}

# Apart from the rank, these are PEFT's defaults for GPT-Neo.
LORA = {
    "lora_rank": 8,
    "lora_alpha": 8,
    "lora_dropout": 0,
    "lora_target_modules": ["q_proj", "v_proj"],
}
# Rows of the benchmarks that are not named after their file in configs/.
VARIANTS: dict[str, tuple[str, Keys]] = {"llama": ("answers", {}), "lora": ("records", LORA)}

# Steps in the file's order and nothing between them. An empty value brings back a key's default.
ONLY_STEPS = {
    "shuffle": False,
    "validation_file": "",
    "test_file": "",
    "eval_strategy": "no",
    "eval_steps": "",
    "max_train_score_samples": 0,
    "sample_prompts": "",
    "save_strategy": "no",
    "save_steps": "",
    "save_minutes": 0,
    "logging_steps": 1,
    "report_to": "none",
}


@dataclass(frozen=True)
class Job:
    file: Path
    flags: Keys
    model_origin: str

    def with_flags(self, flags: Keys) -> "Job":
        return replace(self, flags={**self.flags, **flags})

    def keys(self) -> dict[str, Any]:
        """The file's keys with the flags on top."""
        return {**yaml.safe_load(self.file.read_text()), **self.flags}


def reference_job(name: str, setting: Setting, shape: Shape | None = None) -> Job:
    file = ROOT / "configs" / f"{name}.yaml"
    model = find_model(name, yaml.safe_load(file.read_text())["model_name_or_path"], setting, shape)
    flags = {
        **{key: setting.data / path for key, path in FILES[name].items()},
        "model_name_or_path": model.folder,
        "devices": setting.device,
        "bf16": False,  # As on Trainer's side.
        "cache_dir": setting.scratch / "tokens",
        "save_in_background": False,
    }
    return Job(file, flags, model.origin)


def timed_job(name: str, setting: Setting, steps: Steps, shape: Shape | None = None) -> Job:
    """Its batches follow the file, so that another trainer can take the same ones."""
    name, flags = VARIANTS.get(name, (name, {}))
    job = reference_job(name, setting, shape)
    job = job.with_flags({**flags, **ONLY_STEPS, "max_steps": steps.total})
    if name != "pairs":
        return job
    # STS-B is sorted by genre, and its first pairs are much shorter than the rest.
    rows = read_rows(job.keys()["train_file"])
    random.Random(0).shuffle(rows)
    shuffled = setting.scratch / "shuffled-pairs.csv"
    with shuffled.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return job.with_flags({"train_file": shuffled})


def read_rows(path: Path) -> list[list[str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def read_pairs(keys: dict[str, Any], file_key: str) -> tuple[list[tuple[str, str]], list[float]]:
    """The pairs of one of a job's files, and their labels mapped onto 0..1."""
    names, (first, second) = keys["column_names"], keys["pair_columns"]
    rows = [dict(zip(names, row, strict=True)) for row in read_rows(Path(keys[file_key]))]
    low, high = keys["label_range"]
    pairs = [(row[first], row[second]) for row in rows]
    return pairs, [(float(row[keys["label_column"]]) - low) / (high - low) for row in rows]


def training_arguments(keys: dict[str, Any]) -> dict[str, Any]:
    """A job's optimizer and schedule as TrainingArguments, whose defaults are the same."""
    return {
        "use_cpu": keys["devices"] == "cpu",
        "per_device_train_batch_size": keys["per_device_train_batch_size"],
        "num_train_epochs": keys.get("num_train_epochs", 3),
        "max_steps": keys.get("max_steps", -1),
        "learning_rate": float(keys.get("learning_rate", 5e-5)),
        "lr_scheduler_type": keys.get("lr_scheduler_type", "linear"),
        "weight_decay": keys.get("weight_decay", 0.0),
        "warmup_steps": keys.get("warmup_steps", keys.get("warmup_ratio", 0)),
        "optim": "adamw_torch_fused",
        "dataloader_pin_memory": keys["devices"] != "cpu",
        "report_to": "none",
        "disable_tqdm": True,
    }

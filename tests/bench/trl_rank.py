"""One process of TRL's SFTTrainer or DPOTrainer, with the order and report of trainer_rank."""

import json
import sys
from pathlib import Path
from typing import Any

import datasets
import torch
import trl
from transformers import AutoModelForCausalLM, AutoTokenizer

from bench.harness import Steps
from bench.jobs import training_arguments
from bench.trainer_rank import Stopwatch, write_figures


def make_trainer(keys: dict[str, Any], stopwatch: Stopwatch, folder: Path) -> Any:
    arguments: dict[str, Any] = training_arguments(keys) | {
        "output_dir": str(folder / "run"),
        "train_sampling_strategy": "sequential",
        "save_strategy": "no",
        "logging_strategy": "no",
        "max_length": keys["max_length"],
        "bf16": False,
        "gradient_checkpointing": False,
    }
    parts = {
        "model": AutoModelForCausalLM.from_pretrained(
            keys["model_name_or_path"], dtype=torch.float32
        ),
        "processing_class": AutoTokenizer.from_pretrained(keys["model_name_or_path"]),
        "train_dataset": datasets.Dataset.from_json(keys["train_file"], cache_dir=str(folder)),
        "callbacks": [stopwatch],
    }
    if keys.get("task") != "dpo":
        return trl.SFTTrainer(args=trl.SFTConfig(assistant_only_loss=True, **arguments), **parts)
    # As Lockstep does, so that no step runs the reference model.
    arguments |= {"beta": keys["beta"], "precompute_ref_log_probs": True}
    return trl.DPOTrainer(args=trl.DPOConfig(**arguments), **parts)


def main(folder: Path) -> None:
    order = json.loads((folder / "order.json").read_text())
    stopwatch = Stopwatch(Steps(**order["steps"]))
    trainer = make_trainer(order["keys"], stopwatch, folder)
    loss = trainer.train().training_loss
    trainer.save_model()
    write_figures(folder, order, stopwatch, trainer, loss)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

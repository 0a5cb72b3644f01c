"""One rank of transformers' Trainer. Reads order.json in the given folder, and reports there."""

import json
import re
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from transformers import Trainer, TrainerCallback, TrainingArguments

from bench.harness import Measurement, Steps
from bench.jobs import training_arguments
from bench.trainer_examples import trainer_parts


class Stopwatch(TrainerCallback):
    """Waits for a GPU only at the two ends of the timed steps."""

    def __init__(self, steps: Steps) -> None:
        self.ends = (steps.warm_up, steps.total)
        self.times: list[float] = []

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if state.global_step in self.ends:
            if args.device.type == "cuda":
                torch.cuda.synchronize()
            self.times.append(time.perf_counter())


def count_tokens(model: torch.nn.Module) -> list[torch.Tensor]:
    """A list that gets the number of real tokens in each of the model's batches."""
    counts: list[torch.Tensor] = []
    model.register_forward_pre_hook(
        lambda _model, _args, batch: counts.append(batch["attention_mask"].sum()), with_kwargs=True
    )
    return counts


def peak_memory_mb(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated() / 2**20
    # Unlike getrusage's figure, this one is not inherited from the parent process.
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def main(folder: Path) -> None:
    order = json.loads((folder / "order.json").read_text())
    keys, steps = order["keys"], Steps(**order["steps"])
    backend = "gloo" if keys["devices"] == "cpu" else "nccl"
    arguments = TrainingArguments(
        output_dir=str(folder / "run"),
        train_sampling_strategy="sequential",
        save_strategy="no",
        logging_strategy="no",
        logging_nan_inf_filter=False,
        ddp_backend=backend if order["ranks"] > 1 else None,
        ddp_find_unused_parameters=False,
        **training_arguments(keys),
    )
    if arguments.device.type != keys["devices"]:
        sys.exit("This PyTorch cannot use a GPU. Set LOCKSTEP_PYTHON to a Python that can.")
    parts = trainer_parts(keys)
    counts, stopwatch = count_tokens(parts["model"]), Stopwatch(steps)
    trainer = Trainer(args=arguments, callbacks=[stopwatch], **parts)
    loss = trainer.train().training_loss
    trainer.save_model()
    if order["ranks"] > 1:
        if not isinstance(trainer.model_wrapped, torch.nn.parallel.DistributedDataParallel):
            sys.exit("Trainer's ranks did not exchange gradients.")
        torch.distributed.destroy_process_group()
    start, end = stopwatch.times
    tokens = [int(count) for count in counts]
    figures = Measurement(tokens, end - start, loss, peak_memory_mb(arguments.device))
    (folder / f"rank-{arguments.process_index}.json").write_text(json.dumps(asdict(figures)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

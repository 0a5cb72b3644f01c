"""One rank of transformers' Trainer. Reads order.json in the given folder, and reports there."""

import json
import re
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch._dynamo.utils import counters
from transformers import Trainer, TrainerCallback, TrainingArguments

from bench.harness import Measurement, Steps
from bench.jobs import training_arguments
from bench.trainer_parts import trainer_parts


class Stopwatch(TrainerCallback):
    """Ends training after the first pass in which no timed step triggered compilation.

    It waits for a GPU only at the two ends of the timed steps.
    """

    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        self.first_step_unix_time = 0.0
        self.begun = (0.0, 0)
        self.seconds: float | None = None

    def on_step_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.first_step_unix_time = self.first_step_unix_time or time.time()

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        step = state.global_step % self.steps.total
        if step == self.steps.warm_up:
            self.begun = (now(args.device), counters["frames"]["total"])
        elif step == 0:
            start, frames = self.begun
            seconds = now(args.device) - start
            if not on_any_rank(counters["frames"]["total"] > frames, args.device):
                self.seconds = seconds
                control.should_training_stop = True


def now(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def on_any_rank(condition: bool, device: torch.device) -> bool:
    count = torch.tensor(int(condition), device=device)
    if torch.distributed.is_initialized():
        torch.distributed.all_reduce(count)
    return bool(count)


def write_figures(
    folder: Path, order: dict[str, Any], stopwatch: Stopwatch, trainer: Trainer, loss: float
) -> None:
    """For a trainer that has run on one rank."""
    if stopwatch.seconds is None:
        sys.exit(f"{type(trainer).__name__} ended before its last step.")
    start_seconds = stopwatch.first_step_unix_time - order["launch_unix_time"]
    peak = peak_memory_mb(trainer.args.device)
    figures = Measurement([], stopwatch.seconds, loss, peak, start_seconds)
    (folder / "rank-0.json").write_text(json.dumps(asdict(figures)))


class CountingTrainer(Trainer):
    """Counts each batch's real tokens outside the model, where no compiler sees it."""

    def __init__(self, ragged: bool, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.ragged = ragged
        self.token_counts: list[torch.Tensor] = []

    def compute_loss(self, model: Any, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        self.token_counts.append(inputs["attention_mask"].sum())
        if self.ragged and self.args.torch_compile:
            # The compiler would find this out in step 2, and compile everything again.
            for tensor in inputs.values():
                if tensor.dim() == 2:
                    torch._dynamo.maybe_mark_dynamic(tensor, 1)
        return super().compute_loss(model, inputs, *args, **kwargs)


def peak_memory_mb(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated() / 2**20
    # Unlike getrusage's figure, this one is not inherited from the parent process.
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def make_trainer(order: dict[str, Any], stopwatch: Stopwatch, folder: Path) -> CountingTrainer:
    keys, steps = order["keys"], stopwatch.steps.total
    backend = "gloo" if keys["devices"] == "cpu" else "nccl"
    # A second pass over the same batches has no new shapes to compile.
    passes = 2 if order["compiled"] else 1
    arguments = TrainingArguments(
        output_dir=str(folder / "run"),
        train_sampling_strategy="sequential",
        save_strategy="no",
        logging_strategy="no",
        logging_nan_inf_filter=False,
        ddp_backend=backend if order["ranks"] > 1 else None,
        ddp_find_unused_parameters=False,
        torch_compile=order["compiled"],
        **training_arguments(keys | {"max_steps": passes * steps}),
    )
    if arguments.device.type != keys["devices"]:
        sys.exit("This PyTorch cannot use a GPU. Set LOCKSTEP_PYTHON to a Python that can.")
    parts = trainer_parts(keys)
    examples = steps * order["ranks"] * keys["per_device_train_batch_size"]
    parts["train_dataset"] = parts["train_dataset"][:examples] * passes
    return CountingTrainer("block_size" not in keys, args=arguments, callbacks=[stopwatch], **parts)


def main(folder: Path) -> None:
    order = json.loads((folder / "order.json").read_text())
    stopwatch = Stopwatch(Steps(**order["steps"]))
    trainer = make_trainer(order, stopwatch, folder)
    loss = trainer.train().training_loss
    trainer.save_model()
    if order["ranks"] > 1:
        wrapped = trainer.model_wrapped.modules()
        if not any(isinstance(m, torch.nn.parallel.DistributedDataParallel) for m in wrapped):
            sys.exit("Trainer's ranks did not exchange gradients.")
        torch.distributed.destroy_process_group()
    if order["compiled"] and not counters["stats"]["unique_graphs"]:
        sys.exit("torch_compile compiled nothing.")
    if stopwatch.seconds is None:
        sys.exit("torch_compile was still compiling in its second pass over the batches.")
    figures = Measurement(
        tokens=[int(count) for count in trainer.token_counts[: stopwatch.steps.total]],
        seconds=stopwatch.seconds,
        mean_loss=loss,
        peak_memory_mb=peak_memory_mb(trainer.args.device),
        start_seconds=stopwatch.first_step_unix_time - order["launch_unix_time"],
    )
    (folder / f"rank-{trainer.args.process_index}.json").write_text(json.dumps(asdict(figures)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Trainer's side of gpu_speed."""

import os
import sys
import time
from pathlib import Path
from typing import Any

import torch
from torch._dynamo.utils import counters
from transformers import TrainerCallback

from bench.gpu_speed import Case, Figures
from bench.gpu_step_jobs import JOBS, make_trainer, step_lengths
from bench.harness import Steps


class Stopwatch(TrainerCallback):
    """Ends training after the first pass in which no timed step triggered compilation.

    Unlike trainer_rank's it reads no value from the GPU, so the null GPU cannot mislead it.
    """

    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        self.begun = (0.0, 0)
        self.seconds: float | None = None

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        step = state.global_step % self.steps.total
        if step not in (self.steps.warm_up, 0):
            return
        torch.cuda.synchronize()
        now, frames = time.perf_counter(), counters["frames"]["total"]
        if step == self.steps.warm_up:
            self.begun = (now, frames)
        elif frames == self.begun[1]:
            self.seconds = now - self.begun[0]
            control.should_training_stop = True


def time_trainer(folder: Path, case: Case, compiled: bool) -> Figures:
    if "NULL_GPU_CARD" in os.environ:  # It has no cuDNN.
        torch.backends.cuda.enable_cudnn_sdp(False)
    job, stopwatch = JOBS[case.job], Stopwatch(case.steps)
    # A second pass over the same batches has no new shapes to compile.
    trainer = make_trainer(
        job,
        folder / case.job,
        case.steps.total,
        compiled=compiled,
        passes=2 if compiled else 1,
        callbacks=[stopwatch],
    )
    if trainer.args.device.type != "cuda":
        sys.exit("This PyTorch cannot use a GPU.")
    loss = trainer.train().training_loss
    if compiled and not counters["stats"]["unique_graphs"]:
        sys.exit("torch_compile compiled nothing.")
    if stopwatch.seconds is None:
        sys.exit("torch_compile was still compiling in its second pass over the batches.")
    tokens = sum(map(sum, step_lengths(job, case.steps.total)[case.steps.warm_up :]))
    seconds, peak = stopwatch.seconds, torch.cuda.max_memory_allocated() / 2**20
    return Figures(tokens / seconds, seconds / case.steps.timed, peak, loss)

"""Trainer on the null GPU. Reads order.json in the given folder, and marks its steps in the trace.

It makes two passes over the batches. Bytes are counted in the second only, as counting takes time.
"""

import ctypes
import json
import sys
from pathlib import Path
from typing import Any

import torch
from transformers import TrainerCallback

from bench.gpu_step_jobs import JOBS, make_trainer
from support.null_gpu import MOCK


class StepMarker(TrainerCallback):
    def __init__(self, steps: int, traffic_counter: str) -> None:
        self.steps, self.traffic_counter = steps, traffic_counter
        self.end_step = ctypes.CDLL(MOCK).null_gpu_end_step

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.end_step()
        if state.global_step == self.steps:
            ctypes.CDLL(self.traffic_counter)


def main(folder: Path) -> None:
    order = json.loads((folder / "order.json").read_text())
    # The null GPU has no cuDNN, whose attention newer versions of PyTorch prefer on sm90.
    torch.backends.cuda.enable_cudnn_sdp(False)
    job = JOBS[order["job"]].with_keys(**order["keys"])
    marker = StepMarker(order["steps"], order["counter"])
    make_trainer(job, folder, order["steps"], passes=2, callbacks=[marker]).train()


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Runs a job with transformers' Trainer, on as many threads in all as Lockstep takes."""

import json
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from bench.harness import CORES, Measurement, Setting, Steps, execute, first_gpu_only
from bench.jobs import Job

TORCHRUN = [
    "-m",
    "torch.distributed.run",
    "--rdzv-backend=c10d",
    "--rdzv-endpoint=127.0.0.1:0",
    "--local-addr=127.0.0.1",
]


def launch(folder: Path, ranks: int) -> None:
    threads = str(max(CORES // ranks, 1))
    env = {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads, "GLOO_SOCKET_IFNAME": "lo"}
    program = ["-m", "bench.trainer_rank", folder]
    if ranks == 1:  # Without torchrun, so that it pays nothing for DistributedDataParallel.
        execute([sys.executable, *program], env | first_gpu_only())
    else:
        execute([sys.executable, *TORCHRUN, f"--nproc-per-node={ranks}", *program], env)


def measure_trainer(job: Job, ranks: int, steps: Steps, setting: Setting) -> Measurement:
    with tempfile.TemporaryDirectory(dir=setting.scratch) as name:
        folder = Path(name)
        order = {"keys": job.keys(), "steps": asdict(steps), "ranks": ranks}
        (folder / "order.json").write_text(json.dumps(order, default=str))
        launch(folder, ranks)
        files = [folder / f"rank-{rank}.json" for rank in range(ranks)]
        parts = [Measurement(**json.loads(file.read_text())) for file in files]
    return Measurement(
        tokens=[sum(step) for step in zip(*(part.tokens for part in parts), strict=True)],
        seconds=parts[0].seconds,
        mean_loss=sum(part.mean_loss for part in parts) / len(parts),
        peak_memory_mb=max(part.peak_memory_mb for part in parts),
    )

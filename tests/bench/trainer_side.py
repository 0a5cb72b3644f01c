"""Runs a job with transformers' Trainer, on as many threads in all as Lockstep takes."""

import json
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from bench.harness import CACHE, Measurement, Setting, Steps, execute, first_gpu_only, thread_limits
from bench.jobs import Job
from support.programs import ROOT

TORCHRUN = [
    "-m",
    "torch.distributed.run",
    "--rdzv-backend=c10d",
    "--rdzv-endpoint=127.0.0.1:0",
    "--local-addr=127.0.0.1",
]


def launch(module: str, folder: Path, ranks: int) -> None:
    env = thread_limits(ranks) | {
        "GLOO_SOCKET_IFNAME": "lo",
        "TORCHINDUCTOR_CACHE_DIR": str(CACHE / "inductor"),
    }
    python = [ROOT / "launch" / "env.sh", sys.executable]  # Sets CXX, which torch_compile needs.
    program = ["-m", module, folder]
    if ranks == 1:  # Without torchrun, so that it pays nothing for DistributedDataParallel.
        execute([*python, *program], env | first_gpu_only())
    else:
        execute([*python, *TORCHRUN, f"--nproc-per-node={ranks}", *program], env)


def measure_trainer(
    job: Job,
    ranks: int,
    steps: Steps,
    setting: Setting,
    compiled: bool,
    module: str = "bench.trainer_rank",
) -> Measurement:
    with tempfile.TemporaryDirectory(dir=setting.scratch) as name:
        folder = Path(name)
        order = {"keys": job.keys(), "steps": asdict(steps), "ranks": ranks, "compiled": compiled}
        order["launch_unix_time"] = time.time()
        (folder / "order.json").write_text(json.dumps(order, default=str))
        launch(module, folder, ranks)
        files = [folder / f"rank-{rank}.json" for rank in range(ranks)]
        parts = [Measurement(**json.loads(file.read_text())) for file in files]
    return Measurement(
        tokens=[sum(step) for step in zip(*(part.tokens for part in parts), strict=True)],
        seconds=parts[0].seconds,
        mean_loss=sum(part.mean_loss for part in parts) / len(parts),
        peak_memory_mb=max(part.peak_memory_mb for part in parts),
        start_seconds=parts[0].start_seconds,
    )

"""Runs `train` under a plain mpirun, and reads its figures."""

import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from bench.harness import CORES, Measurement, Setting, Steps, execute
from bench.jobs import Job
from support.programs import BUILD, ROOT
from support.runs import Keys, Output, flags

PHASES = ["data", "forward", "backward", "communication wait", "optimizer"]


@dataclass(frozen=True)
class LockstepMeasurement(Measurement):
    global_batch_size: int
    skipped_steps: int
    planned_memory_mb: float
    breakdown: dict[str, float]  # Rank 0's seconds in a mean timed step. Needs `profile`.


def launch(words: Sequence[object], keys: Keys, ranks: int) -> subprocess.CompletedProcess[str]:
    mpirun = [ROOT / "launch" / "env.sh", "mpirun", "-np", ranks]
    if ranks > CORES:
        mpirun.append("--oversubscribe")
    return execute([*mpirun, BUILD / "train", *words, *flags(keys)])


def planned_memory_mb(log: str) -> float:
    estimate = re.search(r"about ([\d.]+) (MB|GB) per rank", log)
    if not estimate:
        raise ValueError(f"the plan has no memory estimate:\n{log}")
    return float(estimate[1]) * (1024 if estimate[2] == "GB" else 1)


def breakdown(output: Output, steps: Steps) -> dict[str, float]:
    series = {phase: output.series("seconds_" + phase.replace(" ", "_")) for phase in PHASES}
    return {phase: statistics.mean(each[steps.warm_up :]) for phase, each in series.items()}


def measure_lockstep(job: Job, ranks: int, steps: Steps, setting: Setting) -> LockstepMeasurement:
    with tempfile.TemporaryDirectory(dir=setting.scratch) as folder:
        output = Output(Path(folder) / "run")
        cold_store = Path(folder) / "tokens"
        keys = {**job.flags, "output_dir": output.folder, "cache_dir": cold_store}
        launched = time.time()
        log = launch([job.file], keys, ranks).stderr
        summary = output.summary()
        seen, speeds = output.series("tokens_seen"), output.series("tokens_per_second")
        losses = output.series("loss")
        phases = breakdown(output, steps) if keys.get("profile") else {}
    tokens = [round(after - before) for before, after in pairwise([0, *seen])]
    seconds = [count / speed for count, speed in zip(tokens, speeds, strict=True)]
    return LockstepMeasurement(
        tokens=tokens,
        seconds=sum(seconds[steps.warm_up :]),
        mean_loss=statistics.mean(losses),
        peak_memory_mb=summary["peak_memory_mb"],
        start_seconds=summary["first_step_unix_time"] - launched,
        global_batch_size=summary["global_batch_size"],
        skipped_steps=summary["skipped_steps"],
        planned_memory_mb=planned_memory_mb(log),
        breakdown=phases,
    )

"""One process of gpu_speed: it writes the jobs, or times one side on one of them.

PyTorch is imported only where it is used, as that takes longer than a run of Lockstep.
"""

import json
import math
import statistics
import subprocess
import sys
import tempfile
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path

from bench.gpu_speed import CASES, Case, Figures, figures_file, read_order
from support.programs import BUILD
from support.runs import Output, flags


def write_jobs(folder: Path) -> None:
    from bench.gpu_step_jobs import JOBS, write_job

    for name, job in JOBS.items():
        cases = [case for case in CASES.values() if case.job == name]
        batches = max((case.steps.total + 1) * case.accumulation for case in cases)
        order = {"title": job.title, **write_job(job, folder / name, batches)}
        (folder / name / "order.json").write_text(json.dumps(order, default=str))


def time_lockstep(folder: Path, case: Case) -> Figures:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        output = Output(Path(scratch) / "run")
        keys = read_order(folder, case) | {
            "title": None,
            "output_dir": output.folder,
            # A step is logged once the next is launched, so the last one's time can be too short.
            "max_steps": case.steps.total + 1,
            "gradient_accumulation_steps": case.accumulation,
            "strict_ops": True,  # A fallback's speed would pass for the fused kernel's.
        }
        subprocess.run([BUILD / "train", *flags(keys)], check=True)
        seen, speeds = output.series("tokens_seen"), output.series("tokens_per_second")
        peak, loss = output.summary()["peak_memory_mb"], statistics.mean(output.series("loss"))
    timed = slice(case.steps.warm_up, case.steps.total)
    tokens = [after - before for before, after in pairwise([0, *seen])][timed]
    seconds = sum(count / speed for count, speed in zip(tokens, speeds[timed], strict=True))
    return Figures(sum(tokens) / seconds, seconds / case.steps.timed, peak, loss)


def measure(folder: Path, side: str, name: str) -> None:
    if side == "lockstep":
        figures = time_lockstep(folder, CASES[name])
    else:
        from bench.gpu_speed_trainer import time_trainer

        figures = time_trainer(folder, CASES[name], compiled=side == "compiled")
    if not math.isfinite(figures.mean_loss):
        sys.exit(f"The mean loss is {figures.mean_loss}.")
    figures_file(folder, side, name).write_text(json.dumps(asdict(figures)))


if __name__ == "__main__":
    if sys.argv[2] == "write":
        write_jobs(Path(sys.argv[1]))
    else:
        measure(Path(sys.argv[1]), *sys.argv[2:])

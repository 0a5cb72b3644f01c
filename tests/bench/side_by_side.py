"""Times one job on one rank in Lockstep and in another trainer, which take turns."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from bench.harness import Measurement, Setting, Steps, median_of, progress
from bench.jobs import Job
from bench.lockstep_side import measure_lockstep
from bench.trainer_side import measure_trainer


def compare_training(
    name: str, job: Job, other: tuple[str, str], setting: Setting, steps: Steps, runs: int
) -> Iterator[dict[str, Any]]:
    """A row of medians for each. `other` is that trainer's name, and the module that runs it."""
    program, module = other
    results: dict[str, list[Measurement]] = {program: [], "Lockstep": []}
    for _ in range(runs):
        results[program].append(measure_trainer(job, 1, steps, setting, False, module))
        results["Lockstep"].append(measure_lockstep(job, 1, steps, setting))
        latest = [round(each[-1].seconds / steps.timed, 3) for each in results.values()]
        progress(f"{name}: {latest} s/step")

    median = partial(median_of, results)
    for side in results:
        seconds, peak = median(side, "seconds"), median(side, "peak_memory_mb")
        yield {
            "Job": name,
            "Program": side,
            "s/step": f"{seconds / steps.timed:.3f}",
            "Speed": f"{median(program, 'seconds') / seconds:.2f}×",
            "Peak MB": f"{peak:,.0f}",
            "Memory": f"{peak / median(program, 'peak_memory_mb'):.2f}×",
            "Start, s": f"{median(side, 'start_seconds'):.1f}",
            "Mean loss": f"{median(side, 'mean_loss'):.3f}",
        }

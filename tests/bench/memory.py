"""Measures what each memory option saves, and what it costs in time."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from bench.harness import (
    CommandError,
    Setting,
    Steps,
    add_timing_options,
    open_setting,
    option_parser,
    progress,
)
from bench.jobs import Job, timed_job
from bench.lockstep_side import LockstepMeasurement, measure_lockstep
from bench.models import Shape
from bench.report import print_report
from support.runs import Keys

ACCUMULATION = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 4}
CHECKPOINTING = {"gradient_checkpointing": True}
COMBINED = {**CHECKPOINTING, **ACCUMULATION, "fp16": True}
FULL_PRECISION: dict[str, Keys] = {
    "accumulation": ACCUMULATION,
    "checkpointing": CHECKPOINTING,
    "tf32": {"tf32": True},
    "Adafactor": {"optim": "adafactor"},
    "8-bit Adam": {"optim": "adamw_8bit"},
}
HALF_PRECISION: dict[str, Keys] = {
    "fp16": {"fp16": True},
    "bf16": {"bf16": True},
    "Adafactor, checkpointing, accumulation, fp16": {"optim": "adafactor", **COMBINED},
    "8-bit Adam, checkpointing, accumulation, fp16": {"optim": "adamw_8bit", **COMBINED},
}

METHOD = (
    "Peak MB is the largest rank's, loading and saving included; Plan MB is the estimate printed"
    " before step 1. Step time and Saving compare with the job's default on as many ranks, and"
    " Saving over 1 rank with the same options on one. Each rank adds a batch. Accumulation"
    " takes a rank's 4 examples one at a time."
)


@dataclass(frozen=True)
class Group:
    """A job, and the variants to compare with its default."""

    job: str
    steps: Steps
    variants: dict[str, Keys]
    flags: Keys = field(default_factory=dict)
    shape: Shape | None = None


def groups(device: str) -> dict[str, Group]:
    eight = {"per_device_train_batch_size": 8}
    long = Group("blocks", Steps(1, 1), {"checkpointing": CHECKPOINTING}, eight)
    if device == "cuda":
        records = Group("records", Steps(10, 40), FULL_PRECISION | HALF_PRECISION)
        return {"records": records, "8x512": Group("blocks", Steps(3, 10), long.variants, eight)}
    return {
        "records": Group("records", Steps(1, 10), FULL_PRECISION),
        # Most CPUs have no half-precision matmul, and emulate it slowly.
        "small": Group("records", Steps(1, 30), HALF_PRECISION, shape=Shape(layers=4, width=128)),
        "8x512": long,
    }


def attempt(job: Job, ranks: int, steps: Steps, setting: Setting) -> LockstepMeasurement | None:
    """None if the device lacks the job's precision."""
    try:
        return measure_lockstep(job, ranks, steps, setting)
    except CommandError as error:
        precisions = [key for key in ("tf32", "bf16", "fp16") if key in job.flags]
        if error.result.returncode == 2 and any(f"{p} needs" in str(error) for p in precisions):
            return None
        raise


def saving(run: LockstepMeasurement, base: LockstepMeasurement | None) -> str:
    if base is None or base is run:
        return ""
    return f"{round(100 * (1 - run.peak_memory_mb / base.peak_memory_mb))}%"


def figures(run: LockstepMeasurement, default: LockstepMeasurement | None) -> dict[str, str]:
    skipped = f" ({run.skipped_steps} skipped)" if run.skipped_steps else ""
    return {
        "Step time": f"{run.seconds / (default or run).seconds:.2f}×{skipped}",
        "Plan MB": f"{run.planned_memory_mb:,.0f}",
        "Peak MB": f"{run.peak_memory_mb:,.0f}",
    }


def measure_variants(
    job: Job, variants: dict[str, Keys], rank_counts: Sequence[int], steps: Steps, setting: Setting
) -> Iterator[dict[str, object]]:
    runs: dict[tuple[str, int], LockstepMeasurement | None] = {}
    for ranks in sorted(rank_counts):
        for name, flags in {"default": {}, **variants}.items():
            run = runs[name, ranks] = attempt(job.with_flags(flags), ranks, steps, setting)
            row = {"Ranks": ranks, "Options": name}
            if run is None:
                yield {**row, "Step time": "refused by this device"}
                continue
            yield {
                **row,
                **figures(run, runs["default", ranks]),
                "Saving": saving(run, runs["default", ranks]),
                "Saving over 1 rank": saving(run, runs.get((name, 1))),
            }


def parse_options() -> argparse.Namespace:
    parser = option_parser(__doc__)
    parser.add_argument("--jobs", nargs="+", choices=list(groups("cpu")))
    add_timing_options(parser)
    options = parser.parse_args()
    options.jobs = options.jobs or list(groups(options.device))
    if options.device == "cuda" and "small" in options.jobs:
        parser.error("on GPUs the half precisions are part of records")
    return options


def main() -> None:
    options = parse_options()
    rows: list[dict[str, object]] = []
    notes = [METHOD]
    with open_setting(options) as setting:
        for name in options.jobs:
            group = groups(setting.device)[name]
            steps = group.steps.chosen(options)
            job = timed_job(group.job, setting, steps, group.shape).with_flags(group.flags)
            notes.append(f"{name}: `{job.file.name}` with {job.model_origin}; {steps}.")
            for row in measure_variants(job, group.variants, options.ranks, steps, setting):
                rows.append({"Job": name, **row})
                progress(str(rows[-1]))
        print_report(setting, rows, notes)


if __name__ == "__main__":
    main()

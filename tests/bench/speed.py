"""Times the reference jobs beside transformers' Trainer, on the same batches and cores."""

import argparse
import sys
import time
from dataclasses import replace
from pathlib import Path

from bench.ceiling import measure_ceilings
from bench.flops import count_flops, read_network
from bench.harness import (
    CACHE,
    CommandError,
    Measurement,
    Setting,
    Steps,
    add_timing_options,
    open_setting,
    option_parser,
    progress,
)
from bench.jobs import VARIANTS, Job, timed_job
from bench.lockstep_side import measure_lockstep
from bench.report import environment
from bench.speed_report import print_results
from bench.speed_results import SIDES, Cell, Results, Run, load_results
from bench.trainer_side import measure_trainer

# Lockstep takes about ten seconds for these on two cores, which evens out short stalls.
STEPS = {
    "records": Steps(2, 16),
    "blocks": Steps(1, 4),
    "pairs": Steps(2, 48),
    "llama": Steps(1, 3),
    "lora": Steps(2, 24),
}
GPU_STEPS = Steps(10, 20)
# The compiled Trainer runs once only, if that takes this many times as long as the eager one.
HOPELESS = 1.15


def choose_steps(name: str, ranks: int, options: argparse.Namespace) -> Steps:
    steps = (GPU_STEPS if options.device == "cuda" else STEPS[name]).chosen(options)
    # DistributedDataParallel rebuilds its buckets in step 2.
    return replace(steps, warm_up=max(steps.warm_up, 2)) if ranks > 1 else steps


def plan_cell(name: str, job: Job, ranks: int, steps: Steps) -> Cell:
    from bench.examples import step_examples  # Takes seconds, which --print should not.

    keys = job.keys()
    batches = step_examples(keys, ranks * keys["per_device_train_batch_size"], steps.total)
    tokens = [sum(example.tokens for example in batch) for batch in batches]
    flops = count_flops(read_network(keys), batches[steps.warm_up :])
    return Cell(name, ranks, job.model_origin, steps, tokens, flops)


def enter_cell(planned: Cell, results: Results, file: Path) -> Cell:
    """The cell in the results, with any runs that it has there."""
    earlier = results.find(planned.job, planned.ranks)
    if earlier is None:
        results.cells.append(planned)
        results.cells.sort(key=lambda cell: (list(STEPS).index(cell.job), cell.ranks))
        return planned
    if any(earlier.runs.values()) and earlier != planned:
        sys.exit(f"{file} has {planned} with other steps or another model. Redo all its sides.")
    planned.runs = earlier.runs
    results.cells[results.cells.index(earlier)] = planned
    return planned


def fill_page_cache(job: Job) -> None:
    keys = job.keys()
    for file in [Path(keys["train_file"]), *Path(keys["model_name_or_path"]).iterdir()]:
        if file.is_file():
            file.read_bytes()


def measure(cell: Cell, side: str, job: Job, setting: Setting) -> Run:
    fill_page_cache(job)
    run: Measurement
    extra: Run = {}
    if side == "lockstep":
        ceilings = measure_ceilings(cell.ranks, setting.device)
        run = measure_lockstep(job.with_flags({"profile": True}), cell.ranks, cell.steps, setting)
        extra = ceilings | run.breakdown
    else:
        run = measure_trainer(job, cell.ranks, cell.steps, setting, compiled=side == "compiled")
    if run.tokens != cell.tokens:
        sys.exit(f"{cell}: the steps of {SIDES[side]} have {run.tokens} tokens, not {cell.tokens}.")
    figures = ("seconds", "mean_loss", "peak_memory_mb", "start_seconds")
    return {figure: getattr(run, figure) for figure in figures} | extra


def is_hopeless(cell: Cell) -> bool:
    if not (cell.runs["compiled"] and cell.runs["trainer"]):
        return False
    return cell.runs["compiled"][0]["seconds"] > HOPELESS * cell.median("trainer", "seconds")


def fill_cell(
    cell: Cell, job: Job, results: Results, setting: Setting, options: argparse.Namespace
) -> bool:
    """False if a side failed. The others continue without it, as their runs are long."""
    failed = set()
    for turn in range(options.runs):
        for side in SIDES:
            if side not in options.sides or side in failed or len(cell.runs[side]) > turn:
                continue
            if side == "compiled" and is_hopeless(cell):
                continue
            label, start = f"{cell}, {SIDES[side]}, run {turn + 1}", time.perf_counter()
            try:
                run = measure(cell, side, job, setting)
            except CommandError as error:
                progress(f"{label} failed with {error}")
                failed.add(side)
                continue
            cell.runs[side].append(run)
            results.save(options.results)
            pace, spent = run["seconds"] / cell.steps.timed, time.perf_counter() - start
            progress(f"{label}: {pace:.3f} s/step ({spent:.0f} s in all)")
    return not failed


def chosen_cells(options: argparse.Namespace) -> list[tuple[str, int]]:
    return [
        (name, ranks)
        for name in options.jobs
        for ranks in options.ranks or ([1] if name in VARIANTS else [1, 2])
    ]


def open_results(options: argparse.Namespace) -> Results:
    file = options.results
    here = environment(options.device, ["transformers", "peft", "torch"])
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
    elif options.resume or options.redo:
        results = load_results(file)
        if results.environment != here:
            sys.exit(f"{file} is from other hardware or versions. {' '.join(results.environment)}")
        for cell in results.cells:
            # All at once, so that --resume after an interruption meets none of the old runs.
            if options.redo and (cell.job, cell.ranks) in chosen_cells(options):
                cell.runs |= {side: [] for side in options.sides}
        return results
    else:
        progress(f"The earlier results are now in {file.replace(f'{file}.old')}")
    return Results(here, [])


def parse_options() -> argparse.Namespace:
    parser = option_parser(__doc__)
    parser.add_argument("--jobs", nargs="+", choices=list(STEPS), default=list(STEPS))
    add_timing_options(parser)
    parser.set_defaults(ranks=None)  # 1 and 2 for the reference jobs, and 1 for the others.
    parser.add_argument("--sides", nargs="+", choices=list(SIDES), default=list(SIDES))
    parser.add_argument("--runs", type=int, default=3, help="of each side; 3 by default")
    parser.add_argument("--results", type=Path, help="the JSON file that gets each run as it ends")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--resume", action="store_true", help="make only the runs that it lacks")
    mode.add_argument(
        "--redo", action="store_true", help="replace its runs of the chosen jobs, ranks and sides"
    )
    mode.add_argument("--print", action="store_true", help="print its tables, and run nothing")
    options = parser.parse_args()
    name = f"speed-{options.device}{'-small' * options.small}.json"
    options.results = options.results or CACHE / name
    return options


def main() -> None:
    options = parse_options()
    if options.print:
        print_results(load_results(options.results))
        return
    incomplete = []
    with open_setting(options) as setting:
        results = open_results(options)
        for name, ranks in chosen_cells(options):
            steps = choose_steps(name, ranks, options)
            job = timed_job(name, setting, steps)
            cell = enter_cell(plan_cell(name, job, ranks, steps), results, options.results)
            if not fill_cell(cell, job, results, setting, options):
                incomplete.append(str(cell))
    print_results(results)
    if incomplete:
        sys.exit(f"Runs failed for {', '.join(incomplete)}. --resume tries them again.")


if __name__ == "__main__":
    main()

"""Prints the speed benchmark's tables from whatever runs there are."""

import statistics
from collections.abc import Iterator

from bench.lockstep_side import PHASES
from bench.report import print_notes, print_table
from bench.speed_results import SIDES, Cell, Results

METHOD = [
    "Both train in fp32 with the model's dropout, on the same examples in each step, in turns, and"
    " share all cores among their ranks. Trainer has dynamic padding, fused AdamW and its default"
    " attention. No compilation falls in its timed steps. Figures are medians of the runs.",
    "Speed, Memory and Start compare Lockstep with the better of the eager and the compiled"
    " Trainer. Peak memory is the largest rank's, loading and saving included. Start is from"
    " launch to step 1, with the files in the page cache and nothing tokenized yet.",
    "GFLOP/s is per rank, and counts only the matmuls that the result needs: no padding, masked"
    " scores, recomputation or gradients of frozen weights, and no row that the loss does not"
    " depend on. The peak is the best rate of a large matmul in `torch.mm` or `train doctor`,"
    " sampled on the same ranks and threads before each run.",
    "Tokens exclude padding. Trainer's loss on records reads about 3% lower, as it divides by all"
    " tokens, not only the predicted ones. The breakdown is rank 0's, with `profile: true`.",
]

Row = dict[str, object]


def heading(cell: Cell) -> Row:
    return {"Job": cell.job, "Ranks": cell.ranks}


def rate(cell: Cell, seconds: float) -> float:
    return cell.flops / cell.ranks / seconds / 1e9


def best_rate(cells: list[Cell], ranks: int, program: str) -> float:
    """Noise only ever slows a matmul, so the best of all samples is the closest to the peak."""
    runs = [run for cell in cells if cell.ranks == ranks for run in cell.runs["lockstep"]]
    return max(run[program] for run in runs)


def ceiling(cells: list[Cell], ranks: int) -> float:
    return max(best_rate(cells, ranks, program) for program in ("torch.mm", "doctor"))


def ceiling_notes(cells: list[Cell]) -> Iterator[str]:
    for ranks in sorted({cell.ranks for cell in cells}):
        yield (
            f"Peak GFLOP/s per rank on {ranks}: {best_rate(cells, ranks, 'torch.mm'):,.0f} in"
            f" `torch.mm`, {best_rate(cells, ranks, 'doctor'):,.0f} in `train doctor`."
        )


def comparison(cell: Cell, peak: float) -> Row:
    row = heading(cell) | dict.fromkeys(["Speed", "Memory", "Start"], "")
    if cell.runs["trainer"] or cell.runs["compiled"]:
        time, memory, start = (
            cell.median("lockstep", figure) / cell.trainers_best(figure)
            for figure in ("seconds", "peak_memory_mb", "start_seconds")
        )
        row |= {"Speed": f"{1 / time:.2f}×", "Memory": f"{memory:.2f}×", "Start": f"{start:.2f}×"}
    reached = rate(cell, cell.median("lockstep", "seconds"))
    return row | {"GFLOP/s": f"{reached:,.0f}", "Share of peak": f"{reached / peak:.0%}"}


def figures(cell: Cell, side: str) -> Row:
    row = heading(cell) | {"Program": SIDES[side], "Runs": len(cell.runs[side])}
    if not cell.runs[side]:
        return row
    times = [run["seconds"] / cell.steps.timed for run in cell.runs[side]]
    tokens = sum(cell.tokens[cell.steps.warm_up :])
    return row | {
        "s/step": f"{statistics.median(times):.3f}",
        "Range": f"{min(times):.3f} to {max(times):.3f}" if len(times) > 1 else "",
        "Tokens/s": f"{tokens / cell.median(side, 'seconds'):,.0f}",
        "Peak MB": f"{cell.median(side, 'peak_memory_mb'):,.0f}",
        "Start, s": f"{cell.median(side, 'start_seconds'):.2f}",
        "Mean loss": f"{cell.median(side, 'mean_loss'):.3f}",
    }


def breakdown(cell: Cell) -> Row:
    seconds = {phase: cell.median("lockstep", phase) for phase in PHASES}
    total = sum(seconds.values())
    return heading(cell) | {
        phase.capitalize(): f"{1000 * part:,.1f} ms ({part / total:.0%})"
        for phase, part in seconds.items()
    }


def lora_notes(cells: list[Cell]) -> Iterator[str]:
    peaks = {(cell.job, cell.ranks): cell.median("lockstep", "peak_memory_mb") for cell in cells}
    for cell in cells:
        if cell.job == "lora" and (full := peaks.get(("records", cell.ranks))):
            share = peaks["lora", cell.ranks] / full
            yield f"{cell}: Lockstep's peak memory is {share:.0%} of full training's on records."


def print_results(results: Results) -> None:
    ours = [cell for cell in results.cells if cell.runs["lockstep"]]
    for rows in (
        [comparison(cell, ceiling(ours, cell.ranks)) for cell in ours],
        [figures(cell, side) for cell in results.cells for side in SIDES],
        [breakdown(cell) for cell in ours],
    ):
        if rows:
            print_table(rows)
    cells = [f"{cell}: {cell.model_origin}; {cell.steps}." for cell in results.cells]
    print_notes([*ceiling_notes(ours), *lora_notes(ours), *METHOD, *cells, *results.environment])

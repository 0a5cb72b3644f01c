"""Tokens per second on one GPU, beside Trainer's, on jobs that need no download."""

import argparse
import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench.harness import Steps, execute, first_gpu_only, progress

SIDES = {"lockstep": "Lockstep", "eager": "Trainer", "compiled": "Trainer, compiled"}


@dataclass(frozen=True)
class Case:
    job: str  # In gpu_step_jobs.
    steps: Steps
    accumulation: int = 1

    def sides(self) -> list[str]:
        return list(SIDES) if self.accumulation == 1 else ["lockstep"]


CASES = {
    "qwen": Case("qwen", Steps(5, 20)),
    "qwen-large-step": Case("qwen", Steps(1, 4), accumulation=16),
    "gpt2": Case("gpt2", Steps(5, 40)),
    "minilm": Case("minilm", Steps(10, 100)),
}


@dataclass(frozen=True)
class Figures:
    tokens_per_second: float
    step_seconds: float
    peak_memory_mb: float
    mean_loss: float


def command(folder: Path, *words: str) -> list[str]:
    """Takes `write`, which has to come first, or a side and a case."""
    return [sys.executable, "-m", "bench.gpu_speed_run", str(folder), *words]


def figures_file(folder: Path, side: str, case: str) -> Path:
    return folder / f"{side}-{case}.json"


def read_figures(folder: Path, side: str, case: str) -> Figures | None:
    file = figures_file(folder, side, case)
    return Figures(**json.loads(file.read_text())) if file.exists() else None


def read_order(folder: Path, case: Case) -> dict[str, object]:
    """A job's title and Lockstep's keys for it."""
    return dict(json.loads((folder / case.job / "order.json").read_text()))


def table(folder: Path) -> str:
    """The runs that have finished."""
    rows = []
    for name, case in CASES.items():
        ours = read_figures(folder, "lockstep", name)
        for side in case.sides():
            if not (figures := read_figures(folder, side, name)):
                continue
            title = str(read_order(folder, case)["title"])
            if case.accumulation > 1:
                title += f", {case.accumulation} batches a step"
            speed = figures.tokens_per_second
            ratio = f"{ours.tokens_per_second / speed:.2f}" if ours and side != "lockstep" else ""
            rows.append(
                f"| {title} | {SIDES[side]} | {speed:,.0f} | {ratio} "
                f"| {figures.step_seconds * 1000:.1f} | {figures.peak_memory_mb / 1024:.2f} "
                f"| {figures.mean_loss:.3f} |"
            )
    head = "| Job | Trained by | Tokens/s | Lockstep / this | Step, ms | Peak, GiB | Mean loss |"
    return "\n".join([head, "|---" * 7 + "|", *rows]) if rows else ""


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        execute(command(folder, "write"))
        for name, case in CASES.items():
            for side in case.sides():
                progress(f"{name}: {SIDES[side]}")
                execute(command(folder, side, name), first_gpu_only())
        print(table(folder))


if __name__ == "__main__":
    main()

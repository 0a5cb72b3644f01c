"""The speed benchmark's runs, and the JSON file that keeps them."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.harness import Steps

SIDES = {"trainer": "Trainer", "compiled": "Trainer, compiled", "lockstep": "Lockstep"}

# A run's figures by name: those of a Measurement and, for Lockstep, its phases and ceilings.
Run = dict[str, float]


@dataclass
class Cell:
    """One job on one number of ranks."""

    job: str
    ranks: int
    model_origin: str
    steps: Steps
    tokens: list[int]  # Of each step.
    flops: int  # Of the timed steps together.
    runs: dict[str, list[Run]] = field(
        default_factory=lambda: {side: [] for side in SIDES}, compare=False
    )

    def __str__(self) -> str:
        return f"{self.job} on {self.ranks} rank{'s' * (self.ranks > 1)}"

    def median(self, side: str, figure: str) -> float:
        return statistics.median(run[figure] for run in self.runs[side])

    def trainers_best(self, figure: str) -> float:
        """The lower of the eager and the compiled Trainer's medians."""
        return min(self.median(side, figure) for side in ("trainer", "compiled") if self.runs[side])


@dataclass
class Results:
    environment: list[str]
    cells: list[Cell]

    def find(self, job: str, ranks: int) -> Cell | None:
        return next((cell for cell in self.cells if (cell.job, cell.ranks) == (job, ranks)), None)

    def save(self, file: Path) -> None:
        """An interruption leaves the file whole."""
        draft = file.with_name(file.name + ".draft")
        draft.write_text(json.dumps(asdict(self), indent=1) + "\n")
        draft.replace(file)


def load_results(file: Path) -> Results:
    try:
        saved = json.loads(file.read_text())
        cells = [Cell(**cell | {"steps": Steps(**cell["steps"])}) for cell in saved["cells"]]
        return Results(saved["environment"], cells)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SystemExit(f"{file} holds no results of this benchmark: {error}") from error

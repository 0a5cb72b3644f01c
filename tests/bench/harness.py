"""What every benchmark has: its options, its scratch folder, and child processes."""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from support.programs import ROOT

CACHE = ROOT / "build" / "bench-cache"
CORES = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Setting:
    data: Path
    scratch: Path
    device: str
    small: bool


@dataclass(frozen=True)
class Steps:
    warm_up: int
    timed: int

    @property
    def total(self) -> int:
        return self.warm_up + self.timed

    def __str__(self) -> str:
        return f"timed over steps {self.warm_up + 1} to {self.total}"

    def chosen(self, options: argparse.Namespace) -> "Steps":
        """These steps, unless the options ask for others."""
        default = Steps(1, 1) if options.small else self
        return Steps(default.warm_up, options.steps or default.timed)


@dataclass(frozen=True)
class Measurement:
    tokens: list[int]  # Of each step on all ranks, warm-up included and padding not.
    seconds: float  # Of the timed steps together.
    mean_loss: float
    peak_memory_mb: float  # Of the largest rank.
    start_seconds: float  # From launch to the start of step 1.


def median_of(results: Mapping[str, list[Measurement]], side: str, figure: str) -> float:
    return float(statistics.median(getattr(run, figure) for run in results[side]))


def option_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--small", action="store_true", help="tiny models and two steps")
    return parser


def add_timing_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--steps", type=int, help="timed steps of each run, after its warm-up")


@contextmanager
def open_setting(options: argparse.Namespace) -> Iterator[Setting]:
    data = os.environ.get("LOCKSTEP_TEST_DATA")
    if not data:
        sys.exit("Set LOCKSTEP_TEST_DATA to the folder of public data sets.")
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=CACHE) as scratch:
        yield Setting(Path(data).resolve(), Path(scratch), options.device, options.small)


class CommandError(Exception):
    def __init__(self, result: subprocess.CompletedProcess[str]) -> None:
        super().__init__(
            f"exit code {result.returncode}: {shlex.join(result.args)}\n{result.stderr}"
        )
        self.result = result


def execute(
    command: Sequence[object], env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        check=False,
    )
    if result.returncode != 0:
        raise CommandError(result)
    return result


def thread_limits(ranks: int) -> dict[str, str]:
    """Gives each PyTorch process as many threads as a rank of Lockstep takes."""
    return dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(max(CORES // ranks, 1)))


def first_gpu_only() -> dict[str, str]:
    """One Trainer process would otherwise take a batch for every GPU that it sees."""
    return {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]}


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)

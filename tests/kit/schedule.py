"""Runs stages in order within a total time limit, of which each stage gets a share."""

import contextlib
import os
import subprocess
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import psutil

# For starting Python, ending the last stage's processes and deleting its files.
MARGIN = 0.03


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "FAILED"
    OUT_OF_TIME = "OUT OF TIME"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Outcome:
    status: Status
    summary: str = ""
    details: str = ""


@dataclass(frozen=True)
class Stage:
    name: str
    share: float  # Of the time limit, relative to the other stages.
    run: Callable[[float], Outcome]  # Takes a deadline on time.monotonic().


@dataclass(frozen=True)
class Finished:
    name: str
    seconds: float
    outcome: Outcome


@dataclass(frozen=True)
class Command:
    status: Status
    output: str


def run_stages(stages: Sequence[Stage], seconds: float) -> Iterator[Finished]:
    """A stage may use what earlier ones left, but never the shares of later ones."""
    deadline = time.monotonic()
    seconds_per_share = seconds * (1 - MARGIN) / sum(stage.share for stage in stages)
    for stage in stages:
        started = time.monotonic()
        deadline += stage.share * seconds_per_share
        try:
            outcome = stage.run(deadline)
        except Exception as error:  # There may be no second chance on this node, so continue.
            outcome = Outcome(Status.FAILED, type(error).__name__, traceback.format_exc())
        yield Finished(stage.name, time.monotonic() - started, outcome)


def run_command(words: Sequence[object], deadline: float, env: Mapping[str, str]) -> Command:
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            [str(word) for word in words],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env={**os.environ, "PYTHONUNBUFFERED": "1", **env},
        )
        try:
            code = process.wait(max(deadline - time.monotonic(), 0))
            status = Status.FAILED if code else Status.PASSED
        except subprocess.TimeoutExpired:
            kill_tree(psutil.Process(process.pid))
            process.wait()
            code, status = 0, Status.OUT_OF_TIME
        log.seek(0)
        return Command(status, log.read() + (f"\nexit code {code}" if code else ""))


def kill_tree(process: psutil.Process) -> None:
    """mpirun gives each rank a process group of its own, so a signal to one group misses them."""
    with contextlib.suppress(psutil.NoSuchProcess):
        process.suspend()  # Else it could start another child meanwhile.
        for child in process.children():
            kill_tree(child)
        process.kill()

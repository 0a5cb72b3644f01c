"""Fault injection for a running `train`."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import psutil

from support.programs import BUILD
from support.runs import Keys, Output, command_line, train

METRICS_ROW = "write */metrics.jsonl"


def fault(
    action: str, calls: str, at: int = 1, value: int = 0, rank: int = 0, trace: Path | None = None
) -> dict[str, str]:
    """The environment for tests/training/fault_shim.cpp, which explains the arguments."""
    settings = {"ACTION": action, "CALLS": calls, "AT": at, "VALUE": int(value), "RANK": rank}
    variables = {f"FAULT_{name}": str(setting) for name, setting in settings.items()}
    if trace:
        variables["FAULT_TRACE"] = str(trace)
    return variables | {"LD_PRELOAD": str(BUILD / "libfault_shim.so")}


def train_and_stop(keys: Keys, output_dir: Path, rows: int, ranks: int = 1) -> Output:
    """Sends SIGUSR1 as this run writes that row of metrics.jsonl. Evaluations have rows too."""
    stop = fault("signal", METRICS_ROW, rows, signal.SIGUSR1)
    return train(keys, output_dir, ranks, env=stop, expect=75)


@dataclass(frozen=True)
class RunningJob:
    process: subprocess.Popen[bytes]
    output: Output
    stderr_file: Path
    # Stands for the `tee` that the log goes through, if it does.
    reader: subprocess.Popen[bytes] | None = None

    def stderr(self) -> str:
        return self.stderr_file.read_text()

    def wait_for(self, condition: Callable[[], object]) -> bool:
        """False if the job ends first."""
        deadline = time.monotonic() + 120
        while not condition():
            if self.process.poll() is not None:
                return False
            assert time.monotonic() < deadline, self.stderr()
            time.sleep(0.005)
        return True

    def wait_for_log(self, text: str) -> None:
        assert self.wait_for(lambda: text in self.stderr()), self.stderr()

    def ranks(self) -> dict[int, psutil.Process]:
        """The rank processes that mpirun has started so far."""
        found: dict[int, psutil.Process] = {}
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with contextlib.suppress(psutil.Error, KeyError):
                found.setdefault(int(child.environ()["OMPI_COMM_WORLD_RANK"]), child)
        return found

    def exit_code(self) -> int:
        return self.process.wait(timeout=120)


@contextlib.contextmanager
def running(
    keys: Keys,
    output_dir: Path,
    ranks: int = 1,
    env: Mapping[str, str] | None = None,
    *,
    piped: bool = False,
) -> Iterator[RunningJob]:
    """Like `runs.train`, but does not wait. What is left of the job is killed at the end."""
    keys = {"logging_steps": 1, "cache_dir": output_dir.parent / "cache", **keys}
    command = command_line({**keys, "output_dir": output_dir}, ranks)
    stderr_file = output_dir.with_suffix(".stderr")
    with stderr_file.open("w") as stderr:
        reader = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=stderr) if piped else None
        process = subprocess.Popen(
            command,
            stderr=reader.stdin if reader else stderr,
            env={**os.environ, **(env or {})},
        )
    if reader and reader.stdin:
        reader.stdin.close()
    job = RunningJob(process, Output(output_dir), stderr_file, reader)
    try:
        yield job
    finally:
        if process.poll() is None:
            for rank in job.ranks().values():
                with contextlib.suppress(psutil.NoSuchProcess):
                    rank.kill()
            if ranks == 1:
                process.kill()
        job.exit_code()
        if reader:
            reader.wait(timeout=120)

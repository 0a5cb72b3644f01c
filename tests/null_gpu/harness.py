"""Runs the CUDA build's `train` on the null GPU, and fails the test if a call is refused."""

import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import null_gpu
from support.null_gpu import Trace
from support.programs import mpirun
from support.runs import Keys, flags

SLOW = "LOCKSTEP_SLOW" in os.environ
CARD_COUNT = 4
# Never GPU 0, where a stray context would land.
CHOSEN = {1: [2], 3: [1, 2, 3], 4: [1, 2, 3, 4], 8: list(range(1, 9))}
STEADY_STEP = 4

needs_null_gpu = pytest.mark.skipif(bool(null_gpu.missing()), reason=null_gpu.missing())


@dataclass(frozen=True)
class Run:
    stdout: str
    log: str
    traces: list[Trace]  # One for each rank.


def launch(
    arguments: Sequence[object],
    folder: Path,
    card: str = "sm90",
    ranks: int = 1,
    *,
    env: Mapping[str, str] | None = None,
    traffic: bool = False,
    last_step: int | None = None,
) -> Run:
    """Runs in `folder`, on a node with GPUs to spare. The arguments must select those in CHOSEN."""
    traces = Path(tempfile.mkdtemp(prefix="trace-", dir=folder))
    count = max(CARD_COUNT, ranks + 1)
    mock = null_gpu.environment(card, count, traces, traffic=traffic, last_step=last_step)
    launcher = mpirun(ranks) if ranks > 1 else []
    inherited = {k: v for k, v in os.environ.items() if not k.endswith("_ALLOC_CONF")}
    result = subprocess.run(
        [*launcher, *null_gpu.prefix(mock), null_gpu.TRAIN, *map(str, arguments)],
        cwd=folder,
        # A run that is cut short leaves MPI's files behind.
        env={**inherited, "LOCKSTEP_FLAVOR": "cuda", "TMPDIR": str(folder), **(env or {})},
        capture_output=True,
        text=True,
        timeout=3600 if SLOW else 300,
        check=False,
    )
    assert result.returncode == 0, f"exit code {result.returncode}\n{result.stderr}"
    run = Run(result.stdout, result.stderr, null_gpu.read_traces(traces))
    assert [trace.refusals() for trace in run.traces] == [[]] * ranks
    assert [trace.contexts() for trace in run.traces] == [[index] for index in CHOSEN[ranks]]
    return run


def job_flags(keys: Keys, folder: Path, ranks: int = 1) -> list[str]:
    places = {"output_dir": folder / "run", "cache_dir": folder / "cache"}
    hardware = {"devices": CHOSEN[ranks], "threads": 1, "strict_ops": True}
    return flags({"logging_steps": 1, **places, **keys, **hardware})


def run_job(keys: Keys, folder: Path, card: str = "sm90", ranks: int = 1, command: str = "") -> Run:
    return launch([*command.split(), *job_flags(keys, folder, ranks)], folder, card, ranks)


def steady_step(keys: Keys, folder: Path, card: str = "sm90") -> Trace:
    """One rank's step with its memory traffic, after all lazy initialization."""
    only_steps = {"eval_strategy": "no", "save_strategy": "no", "max_steps": STEADY_STEP}
    arguments = job_flags(
        {**keys, **only_steps, "output_dir": tempfile.mkdtemp(dir=folder)}, folder
    )
    (trace,) = launch(arguments, folder, card, traffic=True, last_step=STEADY_STEP).traces
    step = trace.steps()[STEADY_STEP - 1]
    assert not step.blocking_calls(), step.blocking_calls()
    return step

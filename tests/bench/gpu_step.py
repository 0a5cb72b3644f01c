"""What a GPU step costs beside Trainer's, counted on the null GPU. No figure is a GPU timing.

It needs the CUDA build's targets `train` and `null_gpu`, and no GPU. Trainer's rows need a
LOCKSTEP_PYTHON whose PyTorch is built for CUDA, and a C++ compiler.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import torch

from bench.gpu_step_estimate import ASSUMPTIONS, gpu_seconds
from bench.gpu_step_jobs import JOBS, StepJob, step_lengths, write_job
from bench.harness import execute, progress
from bench.report import hardware, print_notes, print_table
from support import null_gpu
from support.null_gpu import Trace
from support.programs import ROOT
from support.runs import Keys, flags

STEPS, WARM_UP = 10, 3
ROWS: dict[str, tuple[str, Keys]] = {name: (name, {}) for name in JOBS}
ROWS["adafactor"] = ("qwen", {"optim": "adafactor"})
PARTS = ["embedding", "blocks", "head", "optimizer", "other"]


@dataclass(frozen=True)
class Result:
    job: StepJob
    side: str
    step: Trace  # The last, with its traffic.
    host_seconds: float  # Without the traffic counter.
    lengths: list[int]  # Of the last step's sequences as the model gets them.
    tokens: int  # Of the last step, without padding.

    def label(self) -> dict[str, object]:
        optimizer = self.job.more_keys.get("optim")
        return {
            "Job": f"{self.job.title}, {optimizer}" if optimizer else self.job.title,
            "": self.side,
        }


def median_host_seconds(steps: list[Trace]) -> float:
    return statistics.median(step.host_seconds() for step in steps[WARM_UP:STEPS])


def steps_in(folder: Path) -> list[Trace]:
    (trace,) = null_gpu.read_traces(folder)
    if trace.refusals():
        sys.exit(f"The null GPU refused {trace.refusals()}")
    return trace.steps()


def run_lockstep(job: StepJob, keys: Keys, folder: Path) -> Result:
    def run(traffic: bool) -> list[Trace]:
        own = Path(tempfile.mkdtemp(dir=folder))
        env = null_gpu.environment(trace=own, traffic=traffic, last_step=STEPS)
        arguments = flags({**keys, "strict_ops": True, "output_dir": own / "run"})
        execute([null_gpu.TRAIN, *arguments], env | {"TMPDIR": str(own)})
        return steps_in(own)

    lengths = step_lengths(job, STEPS)[-1]
    step, host_seconds = run(traffic=True)[-1], median_host_seconds(run(traffic=False))
    # A block's last token has no target, so it does not enter the model.
    inputs = [length - 1 for length in lengths] if job.block_size else lengths
    return Result(job, "Lockstep", step, host_seconds, inputs, sum(inputs))


def run_trainer(name: str, job: StepJob, folder: Path, traffic_counter: Path) -> Result:
    order = {"job": name, "keys": job.more_keys, "steps": STEPS, "counter": str(traffic_counter)}
    (folder / "order.json").write_text(json.dumps(order))
    env = null_gpu.environment(trace=folder / "trace")
    execute([sys.executable, "-m", "bench.gpu_step_trainer", folder], env)
    steps, lengths = steps_in(folder / "trace"), step_lengths(job, STEPS)[-1]
    tokens = sum(lengths) - (len(lengths) if job.block_size else 0)
    padded = [max(lengths)] * len(lengths)
    return Result(job, "Trainer", steps[-1], median_host_seconds(steps), padded, tokens)


def build_traffic_counter(folder: Path) -> Path:
    """Against this Python's PyTorch, whose version need not be the build's."""
    home, library = Path(torch.__file__).parent, folder / "traffic.so"
    options = ["-std=c++20", "-O1", "-DNDEBUG", "-shared", "-fPIC", f"-I{home / 'include'}"]
    source = ROOT / "tests" / "null_gpu" / "traffic.cpp"
    libraries = [f"-L{home / 'lib'}", "-ltorch_cpu", "-lc10"]
    execute([os.environ.get("CXX", "c++"), *options, source, *libraries, "-o", library])
    return library


def cost_row(result: Result) -> dict[str, object]:
    return result.label() | {
        "Launches": f"{result.step.launches():,}",
        "Blocking calls": result.step.blocking_calls().total(),
        "Peak allocated, GiB": f"{result.step.peak_allocated_bytes() / 2**30:.2f}",
        "Host ms": f"{1000 * result.host_seconds:.1f}",
    }


def traffic_row(result: Result) -> dict[str, object]:
    def per_token(part: str | None, group: str | None) -> str:
        return f"{result.step.traffic(part, group) / result.tokens / 1e6:.2f}"

    has_parts = result.side == "Lockstep"
    return result.label() | {
        **{part.title(): per_token(part, "elementwise") if has_parts else "" for part in PARTS},
        "All elementwise": per_token(None, "elementwise"),
        "Products": per_token(None, "products"),
        "Attention": per_token(None, "attention"),
        "Total": per_token(None, None),
    }


def estimate_row(result: Result) -> dict[str, object]:
    parts = gpu_seconds(result.step, result.job, result.lengths)
    seconds = max(sum(parts.values()), result.host_seconds)
    return result.label() | {
        **{f"{name.title()}, ms": f"{1000 * value:.1f}" for name, value in parts.items()},
        "Estimated step, ms": f"{1000 * seconds:.1f}",
        "Estimated tokens/s": f"{round(result.tokens / seconds, -3):,.0f}",
    }


def print_results(results: list[Result]) -> None:
    for title, row in [
        ("A steady step on the null GPU, as an H100", cost_row),
        (
            "Traffic in MB per token; the first six columns leave out products and attention",
            traffic_row,
        ),
        ("An estimate for an H100, not a timing", estimate_row),
    ]:
        print(f"{title}:\n")
        print_table([row(result) for result in results])
    notes = [
        "Launches are kernels, cuBLAS calls, copies and memsets. Traffic is the size of their "
        f"operands. Both are step {STEPS}'s.",
        f"Host time is the median processor time of steps {WARM_UP + 1} to {STEPS}, without the "
        f"time that a real driver takes, on {hardware('cpu')}.",
        ASSUMPTIONS,
    ]
    notes += [
        f"{result.side}'s traffic on {result.job.title} misses {count} launches outside any op."
        for result in results
        if (count := result.step.uncounted_launches())
    ]
    if torch.version.cuda:
        packages = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers"))
        notes.append(f"Trainer is eager and has no cuDNN attention: {packages}.")
    else:
        notes.append("For Trainer's rows, set LOCKSTEP_PYTHON to a Python with PyTorch for CUDA.")
    print_notes(notes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=list(ROWS), default=list(ROWS))
    options = parser.parse_args()
    if null_gpu.missing():
        sys.exit(f"Nothing can run: {null_gpu.missing()}.")
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        counter = build_traffic_counter(Path(scratch)) if torch.version.cuda else None
        for row in options.jobs:
            progress(f"Running {row}")
            name, more_keys = ROWS[row]
            job, folder = JOBS[name].with_keys(**more_keys), Path(scratch) / row
            results.append(run_lockstep(job, write_job(job, folder, STEPS, zeros=True), folder))
            if counter:
                results.append(run_trainer(name, job, folder, counter))
    print_results(results)


if __name__ == "__main__":
    main()

"""Tests and times Lockstep on this node's first GPU, into one results file."""

import argparse
import importlib.metadata
import importlib.util
import json
import os
import platform
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from kit.results import render
from kit.schedule import Finished, Status, run_stages
from kit.stages import Node
from kit.wheel import WheelError, check_wheel, find_wheel, link_wheel
from support.programs import ROOT

CORES = len(os.sched_getaffinity(0))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run.sh", description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("results.md"))
    parser.add_argument("--minutes", type=float, default=8, help="the time limit; 8 by default")
    parser.add_argument("--only", nargs="+", default=[""], help="stages whose names have a word")
    # Each worker runs a train process, which holds a CUDA context, and a PyTorch process.
    workers = min(max(CORES // 2, 1), 8) if importlib.util.find_spec("xdist") else 1
    parser.add_argument("--workers", type=int, default=workers, help="tests at once")
    parser.add_argument("--rehearse", action="store_true", help="use the null GPU and CPU ranks")
    return parser.parse_args()


def describe(built_for: dict[str, str], torch: Path) -> dict[str, str]:
    versions = {package.name: package.version for package in importlib.metadata.distributions()}
    packages = [f"{name} {versions.get(name, 'missing')}" for name in ("torch", "transformers")]
    return {
        "Date": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        "Kit": f"commit {built_for['commit']}, for PyTorch {built_for['torch']}",
        "Node": f"{CORES} cores, {platform.platform()}",
        "Python": f"{platform.python_version()}, {', '.join(packages)}, in {torch.parent}",
    }


def main() -> int:
    options = parse_options()
    built_for = json.loads((ROOT / "kit.json").read_text())
    try:
        torch = find_wheel()
        check_wheel(torch, built_for)
        link_wheel(torch, ROOT.parents[1] / "lib" / "lockstep")
    except (WheelError, OSError) as error:
        print(f"run.sh: {error}", file=sys.stderr)
        return 2
    facts = describe(built_for, torch)

    with tempfile.TemporaryDirectory(prefix="lockstep-kit-") as scratch:
        # Deleting this folder also removes what a killed stage leaves behind.
        os.environ |= {"TMPDIR": scratch, "HF_HUB_OFFLINE": "1"}
        node = Node(Path(scratch), options.workers, options.rehearse)
        stages = [s for s in node.stages() if any(word in s.name for word in options.only)]
        if not stages:
            print(f"run.sh: the stages are {[s.name for s in node.stages()]}", file=sys.stderr)
            return 2
        names = [stage.name for stage in stages]
        finished: list[Finished] = []

        def save() -> None:
            text = render(facts, names, finished, node.benchmark_table(), options.rehearse)
            options.output.write_text(text)

        save()
        for stage in run_stages(stages, options.minutes * 60):
            finished.append(stage)
            save()
            outcome = stage.outcome
            print(f"{stage.seconds:4.0f} s  {stage.name}: {outcome.status}  {outcome.summary}")
            sys.stdout.flush()
    print(f"The results are in {options.output.resolve()}")
    return int(any(s.outcome.status in (Status.FAILED, Status.OUT_OF_TIME) for s in finished))


if __name__ == "__main__":
    sys.exit(main())

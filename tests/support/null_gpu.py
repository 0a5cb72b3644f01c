"""Runs a program on the null GPU (mock CUDA libraries) and reads its trace. Stdlib only."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from support.programs import ROOT

CUDA_BUILD = Path(os.environ.get("LOCKSTEP_CUDA_BUILD", ROOT / "build" / "cuda")).resolve()
TRAIN = CUDA_BUILD / "train"
FOLDER = CUDA_BUILD / "null_gpu"
MOCK, TRAFFIC_COUNTER = "libnull_gpu.so", "libnull_gpu_traffic.so"
CARDS = {
    "sm75": "Tesla T4",
    "sm80": "NVIDIA A100-SXM4-40GB",
    "sm86": "NVIDIA GeForce RTX 3090",
    "sm90": "NVIDIA H100 80GB HBM3",
}
LAUNCHES = ("kernel", "product", "copy")


def missing() -> str:
    """Why nothing can run on the null GPU, or an empty string."""
    if TRAIN.exists() and (FOLDER / MOCK).exists():
        return ""
    return f"the targets train and null_gpu are not built in {CUDA_BUILD}"


def environment(
    card: str = "sm90",
    count: int = 1,
    trace: Path | None = None,
    *,
    traffic: bool = False,
    last_step: int | None = None,
) -> dict[str, str]:
    """The environment that gives a program `count` mock GPUs. Creates the folder `trace`.

    `traffic` counts bytes in a program that is linked to the build's LibTorch. With `last_step`,
    the process ends with that step and saves nothing.
    """
    paths = [str(FOLDER), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    variables = {
        "LD_PRELOAD": f"{MOCK}:{TRAFFIC_COUNTER}" if traffic else MOCK,
        "LD_LIBRARY_PATH": ":".join(paths),
        "NULL_GPU_CARD": card,
        "NULL_GPU_COUNT": str(count),
        "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(count))),
    }
    if trace is not None:
        trace.mkdir(parents=True, exist_ok=True)
        variables["NULL_GPU_TRACE"] = str(trace)
    if last_step is not None:
        variables["NULL_GPU_LAST_STEP"] = str(last_step)
    return variables


def prefix(variables: dict[str, str]) -> list[str]:
    """Goes between mpirun and the program, so that only the ranks get the variables."""
    return ["env", *(f"{name}={value}" for name, value in variables.items())]


@dataclass(frozen=True, slots=True)
class Event:
    kind: str
    name: str
    count: int
    amount: int


@dataclass(frozen=True)
class Trace:
    """What one process did, or a part of that."""

    events: list[Event]

    def of(self, *kinds: str) -> list[Event]:
        return [event for event in self.events if event.kind in kinds]

    def counts(self, *kinds: str) -> Counter[str]:
        counts: Counter[str] = Counter()
        for event in self.of(*kinds):
            counts[event.name] += event.count
        return counts

    def steps(self) -> list["Trace"]:
        """One trace per step, from the end of the previous step. The first includes start-up."""
        ends = [i for i, event in enumerate(self.events) if event.kind == "step"]
        return [Trace(self.events[a + 1 : b]) for a, b in zip([-1, *ends], ends, strict=False)]

    def launches(self) -> int:
        return self.counts(*LAUNCHES).total()

    def products(self) -> int:
        return self.counts("product").total()

    def refusals(self) -> list[str]:
        return list(self.counts("refused"))

    def blocking_calls(self) -> Counter[str]:
        return self.counts("blocking")

    def contexts(self) -> list[int]:
        """The GPUs that got a CUDA context, as nvidia-smi numbers them."""
        return sorted(event.amount for event in self.of("context"))

    def peak_reserved_bytes(self) -> int:
        return max((event.amount for event in self.of("reserved")), default=0)

    def host_seconds(self) -> float:
        """The CPU time of all threads, which other processes disturb less than wall time."""
        return sum(event.amount for event in self.of("time") if event.name == "cpu") / 1e9

    def peak_allocated_bytes(self) -> int:
        """Needs the traffic counter, as do the methods below."""
        return max(event.amount for event in self.of("allocated"))

    def traffic(self, part: str | None = None, group: str | None = None) -> int:
        """In bytes. `part` is a profiler range; `group` is products, attention or elementwise."""
        named = ((event.name.split(" ", 2), event.amount) for event in self.of("traffic"))
        return sum(n for (p, g, _), n in named if part in (None, p) and group in (None, g))

    def uncounted_launches(self) -> int:
        """Launches outside any op, whose bytes the traffic counter cannot know."""
        return self.launches() - self.counts("traffic").total()


def parse(lines: Iterable[str]) -> Trace:
    fields = (line.split("\t") for line in lines)
    return Trace([Event(kind, name, int(n), int(amount)) for kind, name, n, amount in fields])


def read_traces(folder: Path) -> list[Trace]:
    """One for each process that used a GPU, in the order of their ranks."""
    files = sorted(folder.glob("*.tsv"), key=lambda file: list(map(int, file.stem.split("-"))))
    return [parse(file.read_text().splitlines()) for file in files]

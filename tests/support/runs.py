"""Runs `train` as a user would, and reads what it wrote."""

import json
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from support.programs import BUILD, mpirun

# `launch/test.sh gpu` sets it to cuda.
DEVICE = os.environ.get("LOCKSTEP_TEST_DEVICE", "cpu")

Keys = Mapping[str, object]

# Not a flag of train: this key selects the program built for the mock accelerator.
STAND_IN = "stand_in"
ON_STAND_IN = {STAND_IN: True, "devices": "cuda"}


def flags(keys: Keys) -> list[str]:
    """A job as flags. None leaves a key out."""

    def spell(value: object) -> str:
        return ",".join(map(str, value)) if isinstance(value, list) else str(value)

    return [f"--{key}={spell(value)}" for key, value in keys.items() if value is not None]


def command_line(
    keys: Keys, ranks: int = 1, command: str = "", program: str = "train"
) -> list[str]:
    """One thread per rank unless the keys say otherwise, as tests share the machine."""
    launcher = mpirun(ranks) if ranks > 1 else []
    keys = {"devices": DEVICE, "threads": 1, **keys}
    if keys.pop(STAND_IN, False):
        program += "_stand_in"
    if keys["devices"] == "cuda":
        # Otherwise a broken kernel would fall back to the reference op, and its tests would pass.
        keys.setdefault("strict_ops", True)
    return [*launcher, str(BUILD / program), *([command] if command else []), *flags(keys)]


def run(
    keys: Keys,
    ranks: int = 1,
    command: str = "",
    *,
    program: str = "train",
    expect: int | None = 0,
    env: Mapping[str, str] | None = None,
    timeout: float = 300,
) -> subprocess.CompletedProcess[str]:
    """Fails the test unless the exit code is `expect`; None accepts any."""
    result = subprocess.run(
        command_line(keys, ranks, command, program),
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        timeout=timeout,
        check=False,
    )
    assert expect in (None, result.returncode), f"exit code {result.returncode}\n{result.stderr}"
    return result


@dataclass(frozen=True)
class Output:
    """An output_dir."""

    folder: Path

    def rows(self, key: str) -> list[dict[str, Any]]:
        """The rows of metrics.jsonl that have that key."""
        lines = (self.folder / "metrics.jsonl").read_text().splitlines()
        return [row for row in map(json.loads, lines) if key in row]

    def series(self, key: str = "loss") -> list[float]:
        return [row[key] for row in self.rows(key)]

    def summary(self) -> Any:
        return json.loads((self.folder / "summary.json").read_text())

    def checkpoints(self) -> list[int]:
        return sorted(int(path.name.split("-")[1]) for path in self.folder.glob("checkpoint-*"))

    def weight_files(self) -> list[Path]:
        """The one file, or the shards that the index names."""
        single, index = (self.folder / f"model.safetensors{end}" for end in ("", ".index.json"))
        if single.exists() or not index.exists():
            return [single]
        names = json.loads(index.read_text())["weight_map"].values()
        return [self.folder / name for name in sorted(set(names))]

    def has_weights(self) -> bool:
        return any(self.folder.glob("model.safetensors*"))

    def weights(self) -> dict[str, NDArray[Any]]:
        return {name: x for file in self.weight_files() for name, x in load_file(file).items()}

    def weight_bytes(self) -> bytes:
        return b"".join(file.read_bytes() for file in self.weight_files())


def train(keys: Keys, output_dir: Path, ranks: int = 1, **options: Any) -> Output:
    """Logs every step, and keeps the token store beside output_dir."""
    cache = output_dir.parent / "cache"
    run(
        {"logging_steps": 1, "cache_dir": cache, **keys, "output_dir": output_dir}, ranks, **options
    )
    return Output(output_dir)


def relative_error(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    """In the L2 norm: small values would pass any absolute tolerance."""
    difference = np.asarray(actual, np.float64) - np.asarray(expected, np.float64)
    return float(np.linalg.norm(difference) / np.linalg.norm(np.asarray(expected, np.float64)))

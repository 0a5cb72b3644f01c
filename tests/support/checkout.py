"""A copy of the repository's scripts, so that tests leave the real .deps and build alone."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path

from support.programs import BUILD, ROOT


def write_script(path: Path, body: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/usr/bin/env bash\n{body}\n")
    path.chmod(0o755)
    return path


def fresh_checkout(folder: Path) -> Path:
    for name in ("launch", "slurm", "configs"):
        shutil.copytree(ROOT / name, folder / name)
    return folder


def built_checkout(folder: Path) -> Path:
    """As launch/setup.sh leaves it, with the program under test."""
    fresh_checkout(folder)
    (folder / ".deps").symlink_to(ROOT / ".deps")
    (folder / "build").mkdir()
    (folder / "build" / "train").symlink_to(BUILD / "train")
    return folder


def wait_until(condition: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.05)

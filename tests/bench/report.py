"""Prints results as Markdown, with the hardware and versions that they came from."""

import os
import platform
import re
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from bench.harness import CORES, Setting, execute
from bench.lockstep_side import launch


def hardware(device: str) -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    text = f"{name[1] if name else platform.machine()}, {CORES} cores, {memory:.0f} GB"
    if device == "cpu":
        return text
    gpus = execute(["nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader"])
    return "; ".join([text, *gpus.stdout.splitlines()])


def versions(device: str, packages: Sequence[str]) -> str:
    doctor = launch(["doctor"], {"devices": device}, ranks=1).stdout
    native = re.findall(r"^  (Lockstep|LibTorch|MPI|NCCL) {2,}([^,\n]+)", doctor, re.MULTILINE)
    named = [text if name in text else f"{name} {text}" for name, text in native]
    return ", ".join([*named, *(f"{package} {version(package)}" for package in packages)])


def environment(device: str, packages: Sequence[str]) -> list[str]:
    return [f"Hardware: {hardware(device)}.", f"Versions: {versions(device, packages)}."]


def print_table(rows: Sequence[Mapping[str, object]]) -> None:
    """The columns are the rows' keys. A row may lack some."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    print("| " + " | ".join(columns) + " |")
    print("|" + "---|" * len(columns))
    for row in rows:
        print("| " + " | ".join(str(row.get(column, "")) for column in columns) + " |")
    print()


def print_notes(notes: Iterable[str]) -> None:
    for note in dict.fromkeys(notes):
        print(f"- {note}")


def print_report(
    setting: Setting,
    rows: Sequence[Mapping[str, object]],
    notes: Iterable[str],
    packages: Sequence[str] = (),
) -> None:
    print_table(rows)
    print_notes([*notes, *environment(setting.device, packages)])

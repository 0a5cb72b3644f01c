"""Runs corpus_probe, which prints the examples that a job's files give."""

import json
import os
import resource
import subprocess
from pathlib import Path
from typing import Any

from support.programs import BUILD


def _cap_memory_and_time() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (512 * 2**20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20,) * 2)


def attempt(
    path: Path, keys: dict[str, object], job_file: Path | None = None, capped: bool = False
) -> subprocess.CompletedProcess[str]:
    keys = {"model_name_or_path": "bytes", **keys}
    if keys.pop("prompts", False):
        arguments = ["score", "--prompts", f"--input_file={os.fspath(path)}"]
    elif keys.pop("kept", False):
        arguments = ["score", "--kept", f"--input_file={os.fspath(path)}"]
    elif keys.pop("score", False):
        arguments = ["score", f"--input_file={os.fspath(path)}"]
    else:
        arguments = [f"--train_file={os.fspath(path)}", "--eval_strategy=no", "--output_dir=unused"]
    arguments += [f"--{key}={value}" for key, value in keys.items()]
    if job_file:
        arguments.insert(0, os.fspath(job_file))
    command = [os.fspath(BUILD / "corpus_probe"), *arguments]
    cap = _cap_memory_and_time if capped else None
    return subprocess.run(command, capture_output=True, text=True, preexec_fn=cap)


def load(path: Path, **keys: object) -> Any:
    result = attempt(path, keys)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def examples(path: Path, **keys: object) -> Any:
    return load(path, **keys)["examples"]


def refusal(path: Path, job_file: Path | None = None, **keys: object) -> str:
    """Every refusal must come within a cap on memory and processor time."""
    result = attempt(path, keys, job_file, capped=True)
    assert result.returncode == 2, result.stdout + result.stderr
    return result.stderr

"""Runs corpus_probe, which prints the examples that a job's files give."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from support.programs import BUILD


def _run(path: Path, keys: dict[str, object]) -> subprocess.CompletedProcess[str]:
    keys = {"model_name_or_path": "bytes", **keys}
    if keys.pop("score", False):
        arguments = ["score", f"--input_file={os.fspath(path)}"]
    else:
        arguments = [f"--train_file={os.fspath(path)}", "--eval_strategy=no", "--output_dir=unused"]
    arguments += [f"--{key}={value}" for key, value in keys.items()]
    return subprocess.run([BUILD / "corpus_probe", *arguments], capture_output=True, text=True)


def load(path: Path, **keys: object) -> Any:
    result = _run(path, keys)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def examples(path: Path, **keys: object) -> Any:
    return load(path, **keys)["examples"]


def refusal(path: Path, **keys: object) -> str:
    result = _run(path, keys)
    assert result.returncode == 2, result.stdout + result.stderr
    return result.stderr

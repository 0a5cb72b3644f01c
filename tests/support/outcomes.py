"""Checks on what runs of `train` left behind, on CPUs and on GPUs."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import xxhash

from support.runs import DEVICE, Keys, Output, relative_error, run

both_tasks = pytest.mark.parametrize("task", ["causal_lm", "cross_encoder"])

# A GPU's fused attention generates its own dropout mask, which depends on the rank.
ON_ANY_RANKS = {"reference_ops": DEVICE != "cpu"}
# These tensors' true gradient is zero, and optimizers amplify its rounding noise.
KEY_BIASES = ("key.bias", "c_attn.bias", "query_key_value.bias")


def require_devices(ranks: int) -> None:
    if DEVICE == "cpu":
        return
    listing = subprocess.getoutput("nvidia-smi -L") if shutil.which("nvidia-smi") else ""
    if (gpus := sum(line.startswith("GPU ") for line in listing.splitlines())) < ranks:
        pytest.skip(f"needs {ranks} GPUs, and there are {gpus}")


def assert_same_training_curve(actual: Output, expected: Output, tolerance: float = 1e-4) -> None:
    """The same steps, examples and schedule, and the same losses to rounding."""
    for key in ("step", "epoch", "learning_rate", "tokens_seen"):
        assert actual.series(key) == expected.series(key), key
    for key in ("loss", "eval_loss"):
        assert actual.series(key) == pytest.approx(expected.series(key), rel=tolerance), key
    assert actual.summary()["examples_seen"] == expected.summary()["examples_seen"]


def assert_close_runs(actual: Output, expected: Output) -> None:
    assert_same_training_curve(actual, expected)
    assert actual.series("grad_norm") == pytest.approx(expected.series("grad_norm"), rel=1e-4)
    weights = actual.weights()
    for name, tensor in expected.weights().items():
        if not name.endswith(KEY_BIASES):
            assert relative_error(weights[name], tensor) < 1e-3, name


def assert_identical_runs(actual: Output, expected: Output) -> None:
    """Bitwise on CPUs. GPU sums are not deterministic, so there only up to rounding."""
    if DEVICE != "cpu":
        assert_close_runs(actual, expected)
        return
    assert_same_training_curve(actual, expected)
    for key in ("loss", "grad_norm", "eval_loss"):
        assert actual.series(key) == expected.series(key), key
    assert actual.weight_bytes() == expected.weight_bytes()
    assert actual.summary()["best_step"] == expected.summary()["best_step"]


def checkpoint(output: Output, step: int) -> Output:
    return Output(output.folder / f"checkpoint-{step}")


def assert_whole_checkpoints(output: Output) -> None:
    for step in output.checkpoints():
        folder = checkpoint(output, step).folder
        files = json.loads((folder / "checkpoint.json").read_text())["files"]
        assert {"config.json", "model.safetensors", "optimizer.safetensors"} <= set(files)
        for name, checksum in files.items():
            assert xxhash.xxh3_128_hexdigest((folder / name).read_bytes()) == checksum, name


def contents(folder: Path) -> dict[Path, bytes | None]:
    """Everything in a folder, to see later that it is untouched."""
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def without_touching(folder: Path, keys: Keys, expect: int) -> str:
    """The log of a job that has to leave its output_dir as it is."""
    before = contents(folder)
    stderr = run({**keys, "output_dir": folder}, expect=expect).stderr
    assert contents(folder) == before
    return stderr


def log_of(output: Output) -> str:
    return (output.folder / "train.log").read_text()


def the_error(stderr: str) -> str:
    """The run's error message, of which there must be exactly one."""
    errors = [line.split("ERROR: ", 1)[1] for line in stderr.splitlines() if "ERROR: " in line]
    assert len(errors) == 1, stderr
    return errors[0]

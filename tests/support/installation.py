"""Runs and checks an installed Lockstep."""

import os
import subprocess
from pathlib import Path
from typing import Any

from support.programs import BUILD, ROOT
from support.runs import Output

PLAIN_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def call(*command: str | Path, **options: Any) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return str(result.stdout)


def tool(*command: str | Path) -> str:
    return call(ROOT / "launch" / "env.sh", *command)


def without_the_checkout(*command: str | Path, cwd: Path) -> str:
    """Where mounts are allowed, the checkout and the build look empty to the command."""
    hide = 'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && shift 2 && exec "$@"'
    hidden: list[str | Path] = ["unshare", "--mount", "sh", "-c", hide, "-", BUILD, ROOT]
    if subprocess.run([*hidden, "true"], capture_output=True, check=False).returncode == 0:
        command = (*hidden, *command)
    return call(*command, cwd=cwd, env={"PATH": PLAIN_PATH, "HOME": cwd}, timeout=300)


def assert_learned(printed: str, output: Path) -> None:
    losses = Output(output).series("eval_loss")
    assert losses[-1] < losses[0] - 1
    assert "One morning" in printed


def check_installation(prefix: Path, work: Path) -> None:
    work.mkdir()
    libraries = call("ldd", prefix / "bin" / "train")
    assert "libtorch_cpu" in libraries and "not found" not in libraries
    assert f"{ROOT}/" not in libraries and f"{BUILD}/" not in libraries
    home = prefix / "share" / "lockstep"
    quickstart = (home / "launch" / "quickstart.sh", "--max_steps=20", "--devices=cpu")
    assert_learned(without_the_checkout(*quickstart, cwd=work), work / "runs" / "quickstart")
    # What the SLURM scripts look for, from their own folder.
    assert (home / "build" / "train").samefile(prefix / "bin" / "train")
    assert (home / "train").samefile(prefix / "bin" / "train")
    assert os.access(home / "launch" / "env.sh", os.X_OK)
    for name in ("slurm", "configs"):
        assert sorted(os.listdir(home / name)) == sorted(os.listdir(ROOT / name))

"""Links the site's PyTorch wheel into the kit, whose programs look for it there."""

import importlib.util
import runpy
import sys
from collections.abc import Mapping
from pathlib import Path


class WheelError(Exception):
    """The site's PyTorch is not the one that the kit was built for."""


def find_wheel() -> Path:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise WheelError(f"{sys.executable} has no PyTorch; set LOCKSTEP_PYTHON to one that has")
    return Path(spec.origin).resolve().parent


def check_wheel(torch: Path, built_for: Mapping[str, str]) -> None:
    """LibTorch's ABI can change in any release, so the patch version must match too."""
    site = runpy.run_path(str(torch / "version.py"))
    found = site["__version__"].split("+")[0], (site["cuda"] or "").split(".")[0]
    wanted = built_for["torch"].split("+")[0], built_for["cuda"]
    if found != wanted:
        cuda = f"for CUDA {found[1]}" if found[1] else "without CUDA"
        raise WheelError(
            f"this kit is for PyTorch {wanted[0]} for CUDA {wanted[1]}, but {torch} is {found[0]} "
            f"{cuda}; set LOCKSTEP_PYTHON, or make a kit for that wheel with launch/kit.sh"
        )
    if not (torch.parent / "nvidia").is_dir():
        raise WheelError(
            f"{torch} is not pip's wheel, which has CUDA in a folder `nvidia` beside it"
        )


def link_wheel(torch: Path, bundle: Path) -> None:
    for folder in (torch, torch.parent / "nvidia"):
        link = bundle / folder.name
        if link.resolve() != folder.resolve():
            link.unlink(missing_ok=True)
            link.symlink_to(folder)

"""Where the built programs are, and how to start them on several ranks."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("LOCKSTEP_BUILD", ROOT / "build" / "cpu")).resolve()


def mpirun(ranks: int) -> list[str]:
    """The start of a command line for that many ranks on this host, whatever its core count."""
    launcher = [str(ROOT / "launch" / "env.sh"), "mpirun", "--oversubscribe"]
    return [*launcher, "--mca", "pml", "ob1", "--mca", "btl", "self,vader", "-np", str(ranks)]

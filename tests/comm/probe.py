"""Runs comm_probe and reads what it prints."""

import contextlib
import os
import subprocess
from collections.abc import Iterator

from support.programs import BUILD, ROOT, mpirun

PROBE = str(BUILD / "comm_probe")
ENV_SH = str(ROOT / "launch" / "env.sh")
# Open MPI leaves loopback out unless it is named.
OVER_TCP = [
    *[ENV_SH, "mpirun", "--oversubscribe", "--mca", "pml", "ob1", "--mca", "btl", "self,tcp"],
    *["--mca", "btl_tcp_if_include", "lo"],
]


def launcher(ranks: int, transport: str = "shared memory") -> list[str]:
    """No launcher at all for 0 ranks."""
    if ranks == 0:
        return []
    return [*OVER_TCP, "-np", str(ranks)] if transport == "tcp" else mpirun(ranks)


def run(start: list[str], *arguments: object, **variables: str) -> subprocess.CompletedProcess[str]:
    inherited = {
        k: v for k, v in os.environ.items() if not k.startswith(("OMP_", "CUDA_", "SLURM_"))
    }
    command = [*start, PROBE, *map(str, arguments)]
    return subprocess.run(
        command, env=inherited | variables, capture_output=True, text=True, timeout=60
    )


def findings(stdout: str, key: str) -> list[str]:
    """What each rank reported for that key, in the order of the ranks."""
    rows = [dict(pair.split("=") for pair in line.split()) for line in stdout.splitlines()]
    return [row[key] for row in sorted(rows, key=lambda row: int(row["rank"])) if key in row]


def errors(stderr: str) -> list[str]:
    """The probe's own error messages, without mpirun's."""
    return [line[len("error: ") :] for line in stderr.splitlines() if line.startswith("error: ")]


@contextlib.contextmanager
def running(
    start: list[str], *arguments: object
) -> Iterator[tuple[subprocess.Popen[str], list[int]]]:
    """Gives the job and its ranks' process ids, once all of them have started."""
    ranks = int(start[start.index("-np") + 1])
    command = [*start, PROBE, *map(str, arguments)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as job:
        try:
            assert job.stdout is not None
            lines = "".join(job.stdout.readline() for _ in range(ranks))
            yield job, [int(pid) for pid in findings(lines, "pid")]
        finally:
            job.terminate()
            try:
                job.wait(timeout=5)
            except subprocess.TimeoutExpired:
                job.kill()

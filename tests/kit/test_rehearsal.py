"""A kit, made and then run as on a node: outside the checkout, with no network and no MPI."""

import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from bench.gpu_speed import CASES
from support.programs import ROOT

PYTHON = os.environ.get("LOCKSTEP_PYTHON", "")
ISOLATE = 'mount -t tmpfs none "$1" && ip link set lo up && shift && exec "$@"'

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.skipif("LOCKSTEP_SLOW" not in os.environ, reason="slow; set LOCKSTEP_SLOW=1"),
    pytest.mark.skipif(
        not PYTHON, reason="set LOCKSTEP_PYTHON to one with a CUDA wheel of PyTorch"
    ),
    pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("ip"), reason="needs root and ip"),
]


@pytest.fixture(scope="module")
def archive():
    subprocess.run([ROOT / "launch" / "kit.sh"], check=True)
    return ROOT / "build" / "lockstep-kit.tar.xz"


@pytest.fixture
def on_node(archive, tmp_path):
    with tarfile.open(archive) as packed:
        packed.extractall(tmp_path, filter="data")
    (tmp_path / "bin").mkdir()
    for tool in Path("/usr/bin").iterdir():
        if not tool.name.startswith(("mpi", "ompi", "orte", "prte")):
            (tmp_path / "bin" / tool.name).symlink_to(tool)
    env = {"PATH": f"{tmp_path}/bin:/usr/sbin", "HOME": tmp_path, "LOCKSTEP_PYTHON": PYTHON}
    isolated = ["unshare", "--mount", "--net", "sh", "-c", ISOLATE, "-", ROOT]

    def run(*command):
        options = {"capture_output": True, "text": True, "check": False}
        return subprocess.run([*isolated, *command], cwd=tmp_path, env=env, **options)

    return run


def test_a_kit_rehearses_every_stage_with_nothing_but_the_sites_wheel(archive, on_node, tmp_path):
    assert archive.stat().st_size <= 40e6
    kit = tmp_path / "lockstep-kit"
    carried = [path.name for path in kit.rglob("*.so*")]
    assert not [name for name in carried if re.match("lib(torch|c10|nccl|cudart|cublas)", name)]

    # CPU ranks take longer than a GPU, and no test asserts a speed.
    result = on_node(kit / "run.sh", "--rehearse", "--minutes=120")
    assert (tmp_path / "results.md").exists(), result.stderr
    results = (tmp_path / "results.md").read_text()
    assert result.returncode == 0, results
    assert "no figure here is a GPU timing" in results
    verdicts = re.findall(r"^\| .* \| ([A-Za-z ]+) \| \d+ \| .* \|$", results, re.M)
    assert set(verdicts) == {"passed"}
    for side, runs in [("Lockstep", len(CASES)), ("Trainer", 3), ("Trainer, compiled", 3)]:
        assert results.count(f" | {side} | ") == runs

    for program in (kit / "bin").iterdir():
        for library in re.findall(r"=> (\S+)", on_node("ldd", program).stdout):
            of_glibc = re.search(r"/lib(c|m|dl|rt|util|resolv|pthread)\.so", library)
            assert of_glibc or library.startswith(f"{kit}/"), (program, library)

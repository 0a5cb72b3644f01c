"""Cores under a real mpirun, and GPUs behind a mock NVIDIA driver."""

import ctypes.util
import os
import subprocess
from pathlib import Path

import pytest

from comm.probe import ENV_SH, errors, findings, launcher, run

MPIRUN = [ENV_SH, "mpirun"]


def cores(start, **variables):
    result = run(start, "cores", **variables)
    assert result.returncode == 0, result.stderr
    assert findings(result.stdout, "early") == findings(result.stdout, "cpus")
    return {key: findings(result.stdout, key) for key in ("threads", "node_threads", "cpus")}


@pytest.fixture(scope="module")
def node():
    """The threads and CPUs of a process that no launcher has bound."""
    alone = cores([])
    threads = int(alone["threads"][0])
    if threads < 2:
        pytest.skip("needs two cores")
    return threads, alone["cpus"][0]


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_plain_mpirun_uses_the_whole_node(node, ranks):
    threads, cpus = node
    assert cores([*MPIRUN, "-np", str(ranks)]) == {
        "threads": [str(threads // ranks)] * ranks,
        "node_threads": [str(threads)] * ranks,
        "cpus": [cpus] * ranks,
    }


@pytest.mark.parametrize("option", [["--bind-to", "core"], ["--map-by", "slot:PE=1"]])
def test_a_binding_that_was_asked_for_is_kept(node, option):
    share = cores([*MPIRUN, *option, "-np", "2"])
    assert share["threads"] == share["node_threads"] == ["1", "1"]
    assert len({*share["cpus"], node[1]}) == 3


@pytest.mark.parametrize("place", ["around mpirun", "under mpirun", "alone"])
def test_a_taskset_is_kept(node, place):
    cpu = str(max(os.sched_getaffinity(0)))
    taskset, mpirun = ["taskset", "-c", cpu], [*MPIRUN, "-np", "1"]
    start = {"around mpirun": taskset + mpirun, "under mpirun": mpirun + taskset, "alone": taskset}
    assert cores(start[place]) == {"threads": ["1"], "node_threads": ["1"], "cpus": [cpu]}


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    """The environment that loads the mock NVML as the driver."""
    folder = tmp_path_factory.mktemp("driver")
    source = Path(__file__).with_name("fake_nvml.c")
    compile_c = [ENV_SH, "sh", "-c", '"$CC" -shared -fPIC -o libnvidia-ml.so.1 "$0"', source]
    subprocess.run(compile_c, cwd=folder, check=True)
    return {"LD_LIBRARY_PATH": f"{folder}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")}


def pci_bus(folder, vendor="0x10de", kind="0x030200"):
    device = folder / "0000:01:00.0"
    device.mkdir()
    (device / "vendor").write_text(vendor + "\n")
    (device / "class").write_text(kind + "\n")
    return folder


def test_all_ranks_agree_on_the_gpus(driver, tmp_path):
    result = run(launcher(2), "devices", 13000, tmp_path, CUDA_VISIBLE_DEVICES="2,0", **driver)
    assert findings(result.stdout, "driver") == ["580.65"] * 2
    gpus = "2/GPU-2/Fake/40000000000/86,0/GPU-0/Fake/40000000000/86"
    assert findings(result.stdout, "gpus") == [gpus] * 2


def test_too_many_ranks_are_refused_once(driver, tmp_path):
    result = run(launcher(3), "devices", 13000, tmp_path, **driver)
    assert result.returncode == 2
    [message] = errors(result.stderr)
    assert "mpirun -np 2" in message


def test_a_mig_gpu_appears_as_its_instances(driver, tmp_path):
    result = run([], "devices", 13000, tmp_path, FAKE_NVML="mig", **driver)
    assert findings(result.stdout, "gpus") == ["0/MIG-103/Fake/5000000000/86"]


@pytest.mark.parametrize(
    ("cuda", "variant", "cause"),
    [
        (0, "", "this build has no CUDA"),
        (14000, "", "driver 580.65 runs CUDA up to 13.0, and this build needs 14"),
        (13000, "volta", "CUDA 13 no longer supports sm70"),
        (13000, "mismatch", "Driver/library version mismatch"),
        (13000, "none", "exposes no GPU to this process"),
    ],
)
def test_the_warning_says_why_gpus_cannot_be_used(driver, tmp_path, cuda, variant, cause):
    result = run([], "devices", cuda, pci_bus(tmp_path), FAKE_NVML=variant, **driver)
    assert findings(result.stdout, "gpus") == [""]
    assert result.stderr.startswith("warning: ") and cause in result.stderr


@pytest.mark.parametrize(
    ("vendor", "kind", "warns"),
    [("0x10de", "0x030000", True), ("0x10de", "0x040300", False), ("0x8086", "0x030000", False)],
)
def test_a_gpu_without_a_driver_is_noticed(tmp_path, vendor, kind, warns):
    if ctypes.util.find_library("nvidia-ml"):
        pytest.skip("this machine has an NVIDIA driver")
    result = run([], "devices", 13000, pci_bus(tmp_path, vendor, kind))
    assert result.returncode == 0
    assert ("driver is missing" in result.stderr) == warns

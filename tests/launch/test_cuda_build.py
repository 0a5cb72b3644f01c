"""The CUDA configuration's `train`, as far as it runs without a GPU."""

import os
import re
import subprocess

import pytest

from support.programs import ROOT, mpirun
from support.runs import Output, flags, train
from support.tiny import tiny_job

TRAIN = ROOT / "build" / "cuda" / "train"

pytestmark = pytest.mark.skipif(not TRAIN.exists(), reason="`launch/setup.sh cuda` has not run")


def run_cuda_build(ranks, *arguments):
    """Hides the GPUs, so that every machine behaves alike."""
    env = {"LOCKSTEP_FLAVOR": "cuda", "CUDA_VISIBLE_DEVICES": "", "NCCL_SOCKET_IFNAME": "lo"}
    command = [*mpirun(ranks), TRAIN, *arguments, "--threads=1"]
    return subprocess.run(
        command, env=os.environ | env, capture_output=True, text=True, timeout=300, check=False
    )


@pytest.mark.parametrize("task", ["causal_lm", "cross_encoder"])
def test_it_trains_on_cpu_ranks_with_the_cpu_builds_losses(task, tmp_path):
    keys = tiny_job(task, tmp_path) | {"devices": "cpu", "max_steps": 12, "logging_steps": 1}
    places = {"output_dir": tmp_path / "cuda", "cache_dir": tmp_path / "cache"}
    result = run_cuda_build(2, *flags(keys | places))
    assert result.returncode == 0, result.stderr
    actual, expected = Output(tmp_path / "cuda"), train(keys, tmp_path / "cpu", ranks=2)
    assert len(actual.series()) == 12
    for key in ("loss", "eval_loss"):
        assert actual.series(key) == pytest.approx(expected.series(key), rel=1e-4)


def test_asking_for_a_gpu_that_is_not_there_is_an_error(tmp_path):
    keys = tiny_job("causal_lm", tmp_path) | {"devices": "cuda", "output_dir": tmp_path / "run"}
    result = run_cuda_build(1, *flags(keys))
    assert result.returncode == 2
    assert re.search("devices asks for GPUs, but .* set devices: cpu", result.stderr)
    assert not (tmp_path / "run").exists()


def test_the_real_nccl_id_reaches_every_rank():
    result = run_cuda_build(3, "doctor")
    assert result.returncode == 0, result.stdout + result.stderr
    ids = dict(re.findall(r"NCCL id on rank (\d) +128 bytes, hash (\w+)", result.stdout))
    assert sorted(ids) == ["0", "1", "2"]
    assert len(set(ids.values())) == 1

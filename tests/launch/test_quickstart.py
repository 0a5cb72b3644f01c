"""The quickstart's job, as its script runs it."""

import subprocess

from support.programs import BUILD, ROOT, mpirun
from support.runs import Output, flags


def test_the_validation_loss_falls(tmp_path):
    keys = {"devices": "cpu", "output_dir": tmp_path / "out", "cache_dir": tmp_path / "cache"}
    command = [*mpirun(2), BUILD / "train", "configs/quickstart.yaml", *flags(keys)]
    subprocess.run(command, cwd=ROOT, check=True, timeout=300)
    losses = Output(tmp_path / "out").series("eval_loss")
    assert len(losses) == 6
    assert losses[-1] < losses[1] < losses[0]

"""Nothing clears the gradients between steps, so each step has to replace all of them."""

import json

import pytest

from support.runs import run, train
from support.tiny import tiny_job


@pytest.mark.parametrize("task", ["causal_lm", "cross_encoder"])
def test_a_rank_that_is_empty_after_a_full_step_sends_no_stale_gradient(task, tmp_path):
    job = tiny_job(task, tmp_path, rows=9) | {"max_steps": 3, "lr_scheduler_type": "constant"}
    expected = train(job, tmp_path / "out")
    job |= {"output_dir": tmp_path / "unused", "cache_dir": tmp_path / "cache"}
    result = run(job | {"per_device_train_batch_size": 2}, 3, program="stale_gradient_probe")
    steps = [json.loads(line) for line in result.stdout.splitlines()]
    assert [step["some_rank_is_empty"] for step in steps] == [False, True, False]
    for key in ("loss", "grad_norm"):
        assert [step[key] for step in steps] == pytest.approx(expected.series(key), rel=1e-4)

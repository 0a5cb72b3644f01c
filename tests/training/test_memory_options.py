"""The options that save memory combine with each other, with ranks and with resuming."""

import pytest
from safetensors.numpy import load_file

from support.faults import train_and_stop
from support.outcomes import (
    ON_ANY_RANKS,
    assert_identical_runs,
    assert_same_training_curve,
    checkpoint,
    require_devices,
)
from support.runs import DEVICE, train
from support.tiny import tiny_job

pytestmark = pytest.mark.gpu

FRUGAL = {"gradient_checkpointing": True, "per_device_train_batch_size": 2}
# Half of each format's machine epsilon: one rounding.
TOLERANCE = {"fp32": 1e-4, "bf16": 2**-8, "fp16": 2**-11}


@pytest.mark.parametrize(
    ("task", "optim", "precision"),
    [
        ("causal_lm", "adafactor", "fp32"),
        ("causal_lm", "adafactor", "fp16"),
        ("cross_encoder", "adafactor", "bf16"),
        ("cross_encoder", "adamw_8bit", "fp32"),
        ("causal_lm", "adamw_8bit", "bf16"),
        ("cross_encoder", "adamw_8bit", "fp16"),
    ],
)
def test_options_combine_and_resume_on_another_rank_count(task, optim, precision, tmp_path):
    require_devices(3)
    job = tiny_job(task, tmp_path) | ON_ANY_RANKS | {"optim": optim, "num_train_epochs": 2}
    if precision != "fp32":
        job[precision] = True
    expected = train(job, tmp_path / "plain")
    job |= FRUGAL
    train_and_stop(job, tmp_path / "out", rows=4, ranks=2)
    assert_same_training_curve(train(job, tmp_path / "out", 3), expected, TOLERANCE[precision])
    assert expected.summary()["skipped_steps"] < 6


@pytest.mark.parametrize("optim", ["adafactor", "adamw_8bit"])
def test_optimizer_state_survives_a_resume_exactly(optim, tmp_path):
    job = tiny_job("causal_lm", tmp_path) | FRUGAL | {"optim": optim}
    train_and_stop(job, tmp_path / "out", rows=4)
    assert_identical_runs(train(job, tmp_path / "out"), train(job, tmp_path / "unbroken"))


def test_the_loss_scale_survives_a_resume(tmp_path):
    # Large weights and a batch of one pair overflow at the initial loss scale.
    job = tiny_job("cross_encoder", tmp_path) | {"fp16": True, "global_batch_size": 1}
    job |= {"max_steps": 20, "loss": "mse"}
    expected = train(job, tmp_path / "unbroken")
    stopped = train_and_stop(job, tmp_path / "out", rows=12)
    [step] = stopped.checkpoints()
    scales = expected.series("loss_scale")
    state = load_file(checkpoint(stopped, step).folder / "optimizer.safetensors")
    assert state["loss_scale"] == scales[step] < scales[0]

    resumed = train(job, tmp_path / "out")
    assert resumed.series("loss_scale") == scales
    assert resumed.summary()["skipped_steps"] == expected.summary()["skipped_steps"] > 0
    if DEVICE == "cpu":
        assert_identical_runs(resumed, expected)

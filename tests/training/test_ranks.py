"""At a fixed global batch size, ranks and micro-batches never change the model."""

import os
import re
import subprocess

import pytest

from support.outcomes import (
    ON_ANY_RANKS,
    assert_close_runs,
    assert_identical_runs,
    both_tasks,
    require_devices,
)
from support.programs import BUILD, ROOT, mpirun
from support.runs import Output, command_line, flags, train
from support.tiny import text_rows, tiny_job


@pytest.fixture(scope="module", params=["causal_lm", "cross_encoder"])
def alone(request, tmp_path_factory):
    """A job whose epochs end in a short batch, and its run on one rank."""
    folder = tmp_path_factory.mktemp("alone")
    job = tiny_job(request.param, folder, rows=45) | ON_ANY_RANKS
    return job, train(job, folder / "out")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("ranks", "keys"),
    [
        (1, {"per_device_train_batch_size": 1}),
        (2, {"per_device_train_batch_size": 3}),
        (3, {}),
        (3, {"shard_optimizer": False, "eval_on_all_ranks": True, "per_device_eval_batch_size": 3}),
        (4, {}),
    ],
    ids=["1x8", "2 ranks", "3 ranks", "3 ranks unsharded, all evaluating", "4 ranks"],
)
def test_ranks_and_micro_batches_give_the_same_model(alone, ranks, keys, tmp_path):
    require_devices(ranks)
    job, expected = alone
    output = train(job | keys, tmp_path / "out", ranks)
    assert_close_runs(output, expected)
    summary = output.summary()
    assert (summary["ranks"], summary["examples_seen"]) == (ranks, 3 * 45)
    scores = {k: v for k, v in expected.summary().items() if k.startswith(("eval_", "train_"))}
    assert {name: summary[name] for name in scores} == pytest.approx(scores, rel=1e-4, abs=1e-5)


def test_dropout_is_on_in_those_runs(alone, tmp_path):
    job, with_dropout = alone
    without = train(job | {"dropout": 0, "max_steps": 1}, tmp_path / "out")
    assert without.series()[0] != pytest.approx(with_dropout.series()[0], rel=1e-4)


@pytest.mark.gpu
def test_gradient_checkpointing_is_bitwise_identical(alone, tmp_path):
    job, expected = alone
    assert_identical_runs(train(job | {"gradient_checkpointing": True}, tmp_path / "out"), expected)


@pytest.mark.gpu
@both_tasks
@pytest.mark.parametrize("rows", [3, 9], ids=["always", "after a full step"])
def test_ranks_without_an_example_add_nothing(task, rows, tmp_path):
    require_devices(4)
    job = tiny_job(task, tmp_path, rows, held_out=3) | ON_ANY_RANKS | {"eval_on_all_ranks": True}
    output = train(job, tmp_path / "four", 4)
    assert_close_runs(output, train(job, tmp_path / "one"))
    assert output.summary()["examples_seen"] == 3 * rows


def test_a_short_batch_is_normalized_by_its_own_token_count(tmp_path):
    # The learning rate is 0, so the steps' losses must add up to the evaluation of the same rows.
    job = tiny_job("causal_lm", tmp_path, rows=9) | {"learning_rate": 0, "dropout": 0}
    job |= {"global_batch_size": None, "per_device_train_batch_size": 2, "shuffle": False}
    job |= {"gradient_accumulation_steps": 2, "validation_file": job["train_file"]}
    output = train(job, tmp_path / "out")
    assert [row["step"] for row in output.rows("loss")] == list(range(1, 10))

    # Each byte but the first is predicted, and so is the end token.
    targets = [len(row["text"]) for row in text_rows(9, 1)]
    per_step = [sum(targets[:4]), sum(targets[4:8]), targets[8]]
    total = sum(loss * count for loss, count in zip(output.series()[:3], per_step, strict=True))
    assert total / sum(targets) == pytest.approx(output.summary()["eval_loss"], rel=1e-6)


def rank_lines(tmp_path, *options):
    """The threads and cores of each rank, from the plan under an mpirun with only these options."""
    keys = tiny_job("causal_lm", tmp_path) | {"devices": "cpu", "dry_run": True}
    command = [ROOT / "launch" / "env.sh", "mpirun", *options, BUILD / "train", *flags(keys)]
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("OMP_", "SLURM_"))}
    plan = subprocess.check_output(command, text=True, env=environment, timeout=120)
    return re.findall(r"rank \d+ .* cpu, (\d+) threads? \((.*)\)", plan)


def test_a_plain_mpirun_does_not_confine_a_rank_to_one_core(tmp_path):
    [unbound] = rank_lines(tmp_path, "--bind-to", "none", "-np", "1")
    if unbound[0] == "1":
        pytest.skip("needs two cores")
    assert int(unbound[0]) <= len(os.sched_getaffinity(0))
    assert rank_lines(tmp_path, "-np", "1") == [unbound]
    [(threads, _)] = rank_lines(tmp_path, "--bind-to", "core", "-np", "1")
    assert threads == "1"


def test_ranks_that_round_differently_still_hold_the_same_weights(tmp_path):
    # Adafactor is not sharded, and the order of sums this large depends on the thread count.
    job = tiny_job("causal_lm", tmp_path) | {"optim": "adafactor", "max_steps": 4}
    job |= {"config_overrides": "n_layer=1,n_embd=256,n_head=2,n_positions=96"}
    job |= {"devices": "cpu", "output_dir": tmp_path / "out", "cache_dir": tmp_path / "cache"}
    command = [*mpirun(1), *command_line(job), ":", "-np", "1", *command_line(job | {"threads": 2})]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    assert Output(tmp_path / "out").summary()["ranks_agreed"]

"""Each of Trainer's learning rate schedulers, against transformers."""

import json

import pytest
import torch
import transformers

from support.faults import train_and_stop
from support.outcomes import the_error
from support.runs import run, train
from support.tiny import tiny_job

PEAK = 0.01
STEPS = 14
BY_STEP = [
    ("linear", {}),
    ("cosine", {"num_cycles": 1.5}),
    ("constant", {}),
    ("constant_with_warmup", {}),
    ("cosine_with_restarts", {}),
    ("cosine_with_restarts", {"num_cycles": 3}),
    ("polynomial", {}),
    ("polynomial", {"lr_end": 1e-3, "power": 2}),
    ("inverse_sqrt", {}),
    ("inverse_sqrt", {"timescale": 5}),
    ("cosine_with_min_lr", {"min_lr": 1e-3}),
    ("cosine_warmup_with_min_lr", {"min_lr_rate": 0.2}),
    ("cosine_warmup_with_min_lr", {"min_lr": 1e-3, "warmup_lr_rate": 0.3}),
    ("warmup_stable_decay", {"num_decay_steps": 5}),
    (
        "warmup_stable_decay",
        {"num_decay_steps": 5, "warmup_type": "1-sqrt", "decay_type": "linear"},
    ),
    (
        "warmup_stable_decay",
        {"num_decay_steps": 4, "num_stable_steps": 3, "min_lr_ratio": 0.1}
        | {"warmup_type": "cosine", "decay_type": "1-sqrt"},
    ),
]
BY_METRIC = [
    ("reduce_lr_on_plateau", {"threshold": 0.05}),
    (
        "reduce_lr_on_plateau",
        {"patience": 1, "factor": 0.5, "cooldown": 2, "threshold": 0.05, "min_lr": 1e-3},
    ),
    ("greedy", {}),
    (
        "greedy",
        {
            "patience": 1,
            "factor": 0.5,
            "threshold": 0.1,
            "warmup": 1,
            "cooldown": 1,
            "max_lr": 0.03,
        },
    ),
    (
        "greedy",
        {
            "patience": 0,
            "factor": 0.2,
            "mode": "max",
            "reset_start": 2,
            "smooth": True,
            "window_size": 3,
        },
    ),
]


def job_with(name, options, folder):
    keys = {"lr_scheduler_type": name, "lr_scheduler_kwargs": json.dumps(options)}
    keys |= {"learning_rate": PEAK, "warmup_steps": 4, "max_steps": STEPS, "save_strategy": "no"}
    return tiny_job("causal_lm", folder) | keys


def rates_in_transformers(name, options, step_arguments):
    optimizer = torch.optim.SGD([torch.zeros(1)], PEAK)
    scheduler = transformers.get_scheduler(name, optimizer, 4, len(step_arguments), options)
    rates = []
    for arguments in step_arguments:
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step(*arguments)
    return rates


def test_every_scheduler_is_covered():
    assert {name for name, _ in BY_STEP + BY_METRIC} == {
        kind.value for kind in transformers.SchedulerType
    }


@pytest.mark.filterwarnings("ignore:Both num_training_steps")
@pytest.mark.parametrize(("name", "options"), BY_STEP)
def test_the_rates_are_those_of_transformers(name, options, tmp_path):
    output = train(job_with(name, options, tmp_path) | {"eval_strategy": "no"}, tmp_path / "out")
    expected = rates_in_transformers(name, options, [()] * STEPS)
    assert output.series("learning_rate") == pytest.approx(expected, rel=1e-12, abs=1e-17)


@pytest.mark.parametrize(("name", "options"), BY_METRIC)
def test_rates_that_follow_the_metric_do_so_across_a_resume(name, options, tmp_path):
    job = job_with(name, options, tmp_path) | {"eval_steps": 1, "max_steps": 40}
    train_and_stop(job, tmp_path / "out", rows=17)
    output = train(job, tmp_path / "out")
    expected = rates_in_transformers(
        name, options, [(loss,) for loss in output.series("eval_loss")]
    )
    assert len(set(expected)) > 1, "the metric should have changed the rate"
    assert output.series("learning_rate") == pytest.approx(expected, rel=1e-12)


def test_options_may_be_nested_in_a_job_file_and_are_saved_with_it(tmp_path):
    (tmp_path / "job.yaml").write_text("lr_scheduler_kwargs:\n  min_lr: 1e-3\n  min_lr_rate:\n")
    job = job_with("cosine_with_min_lr", {}, tmp_path) | {"lr_scheduler_kwargs": None}
    output = train(job, tmp_path / "out", command=str(tmp_path / "job.yaml"))
    expected = rates_in_transformers("cosine_with_min_lr", {"min_lr": 1e-3}, [()] * STEPS)
    assert output.series("learning_rate") == pytest.approx(expected, rel=1e-12)
    assert "already finished" in run({}, command=str(output.folder / "job.yaml")).stderr


@pytest.mark.parametrize(
    ("name", "options", "named"),
    [
        ("linear", {"num_cycles": 2}, "no option num_cycles"),
        ("cosine_with_min_lr", {}, "min_lr or min_lr_rate"),
        ("warmup_stable_decay", {}, "num_decay_steps"),
        ("warmup_stable_decay", {"num_decay_steps": 1, "decay_type": "step"}, "decay_type must be"),
        ("polynomial", {"lr_end": 1}, "lr_end"),
        ("greedy", {"factor": 2}, "factor must be"),
        ("greedy", {}, "needs evaluation"),
    ],
)
def test_options_that_cannot_work_are_refused(name, options, named, tmp_path):
    job = job_with(name, options, tmp_path) | {"eval_strategy": "no", "dry_run": True}
    assert named in the_error(run(job, expect=2).stderr)

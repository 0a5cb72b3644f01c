"""Going on from a run with more epochs or steps. Nothing that asks to resume deletes."""

import shutil
import signal

import pytest
import transformers

from support.agreement import WEIGHT_CHANGE_TOLERANCE, assert_close, assert_within, weights_of
from support.faults import METRICS_ROW, fault, train_and_stop
from support.outcomes import (
    assert_identical_runs,
    checkpoint,
    log_of,
    the_error,
    without_touching,
)
from support.reference import IGNORED, padded
from support.runs import Output, train
from support.small_cases import records_case
from support.tiny import tiny_job

RESUME = {"resume_from_checkpoint": True}
OVERWRITE = {"overwrite_output_dir": True}
SETTINGS = {"learning_rate": 1e-3, "weight_decay": 0.1, "warmup_steps": 3}


def collate(examples):
    # Trainer divides by the number of labels, so the first, which is never predicted, is left out.
    labels = [[IGNORED, *example["labels"][1:]] for example in examples]
    ids = [example["input_ids"] for example in examples]
    return {"input_ids": padded(ids, 0), "labels": padded(labels, IGNORED)}


def run_trainer(case, folder, epochs, **options):
    arguments = transformers.TrainingArguments(
        folder,
        num_train_epochs=epochs,
        per_device_train_batch_size=case.keys["global_batch_size"],
        train_sampling_strategy="sequential",
        save_strategy="epoch",
        logging_steps=1,
        use_cpu=True,
        disable_tqdm=True,
        **SETTINGS,
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(case.keys["model_name_or_path"])
    trainer = transformers.Trainer(model, arguments, collate, case.examples)
    trainer.train(**options)
    return model, [row for row in trainer.state.log_history if "loss" in row]


def test_two_epochs_extended_to_four_agree_with_trainer(tmp_path):
    case = records_case(tmp_path, "llama")
    run_trainer(case, tmp_path / "trainer", 2)
    model, rows = run_trainer(case, tmp_path / "trainer", 4, **RESUME)

    job = case.keys | SETTINGS | OVERWRITE | {"save_strategy": "epoch"}
    train(job | {"num_train_epochs": 2}, tmp_path / "out")
    output = train(job | RESUME | {"num_train_epochs": 4}, tmp_path / "out", 2)

    assert log_of(output).count("step 1/") == 1
    assert output.series("step") == [row["step"] for row in rows] == list(range(1, 25))
    assert output.series("learning_rate") == pytest.approx([row["learning_rate"] for row in rows])
    assert_close("step losses", output.series(), [row["loss"] for row in rows])
    start, theirs = weights_of(case.model), weights_of(model)
    assert_within(
        WEIGHT_CHANGE_TOLERANCE,
        "weight changes",
        {name: tensor - start[name] for name, tensor in output.weights().items()},
        {name: tensor - start[name] for name, tensor in theirs.items()},
    )


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A job, its finished run of 2 epochs and 12 steps, and that run extended to 3 epochs."""
    folder = tmp_path_factory.mktemp("extended")
    job = tiny_job("causal_lm", folder) | {"num_train_epochs": 2, "cache_dir": folder / "cache"}
    short = train(job, folder / "short")
    copy = shutil.copytree(short.folder, folder / "long")
    return job, short, train(job | RESUME | {"num_train_epochs": 3}, copy)


@pytest.fixture
def finished(runs, tmp_path):
    return Output(shutil.copytree(runs[1].folder, tmp_path / "out"))


@pytest.fixture
def longer(runs):
    return runs[0] | {"num_train_epochs": 3}


@pytest.mark.parametrize("length", [{}, {"num_train_epochs": 2, "max_steps": 18}])
def test_a_path_extends_a_run_as_true_does_and_only_once(runs, finished, longer, length):
    job = longer | length | OVERWRITE | {"resume_from_checkpoint": checkpoint(finished, 12).folder}
    assert_identical_runs(train(job, finished.folder), runs[2])
    assert "already finished" in without_touching(finished.folder, job, 0)


def test_an_extension_survives_a_kill_and_a_stop(runs, finished, longer):
    kill = fault("signal", METRICS_ROW, 2, signal.SIGKILL)
    train(longer | RESUME, finished.folder, env=kill, expect=-signal.SIGKILL)
    # The folder now holds the longer job, so the key is no longer needed.
    train_and_stop(longer, finished.folder, rows=3)
    assert_identical_runs(train(longer | RESUME, finished.folder), runs[2])


def test_a_name_with_time_finds_the_run_to_extend(runs, longer, tmp_path):
    folder = shutil.copytree(runs[1].folder, tmp_path / "run_2026-01-01_00-00-00")
    train(longer | RESUME, tmp_path / "run_{time}")
    assert list(tmp_path.glob("run_*")) == [folder]
    assert_identical_runs(Output(folder), runs[2])


def test_without_the_key_the_refusal_offers_it_and_not_deletion(finished, longer):
    message = the_error(without_touching(finished.folder, longer, 2))
    assert "num_train_epochs (2 there, 3 here)" in message
    assert "resume_from_checkpoint: true" in message and "overwrite" not in message


@pytest.mark.parametrize("change", [{"num_train_epochs": 1}, {"max_steps": 12}, {"seed": 7}])
@pytest.mark.parametrize("named", [False, True])
def test_any_other_change_is_refused_even_with_overwrite(finished, longer, change, named):
    start = {"resume_from_checkpoint": checkpoint(finished, 12).folder} if named else RESUME
    message = the_error(without_touching(finished.folder, longer | change | start | OVERWRITE, 2))
    assert next(iter(change)) in message and "overwrite" not in message


def test_a_finished_job_that_asks_to_resume_is_not_trained_again(runs, finished):
    assert "already finished" in without_touching(finished.folder, runs[0] | RESUME | OVERWRITE, 0)


def test_a_run_without_checkpoints_is_kept(finished, longer):
    for step in finished.checkpoints():
        shutil.rmtree(checkpoint(finished, step).folder)
    stderr = without_touching(finished.folder, longer | RESUME | OVERWRITE, 2)
    assert "has no checkpoint to go on from" in the_error(stderr)


def test_trainers_checkpoints_are_not_started_over(longer, tmp_path):
    (tmp_path / "out" / "checkpoint-5").mkdir(parents=True)
    (tmp_path / "out" / "checkpoint-5" / "trainer_state.json").write_text("{}")
    stderr = without_touching(tmp_path / "out", longer | RESUME | OVERWRITE, 2)
    assert "another trainer's" in the_error(stderr)


def test_going_back_to_a_checkpoint_sets_the_later_ones_aside(finished, longer):
    last = checkpoint(finished, 12).weight_bytes()
    train(longer | {"resume_from_checkpoint": checkpoint(finished, 6).folder}, finished.folder)
    assert checkpoint(Output(finished.folder / "replaced"), 12).weight_bytes() == last


def test_resuming_from_elsewhere_sets_the_folders_own_run_aside(runs, finished, longer):
    elsewhere = {"resume_from_checkpoint": checkpoint(runs[2], 12).folder}
    assert (
        train(longer | elsewhere | OVERWRITE, finished.folder).weight_bytes()
        == runs[2].weight_bytes()
    )
    kept = Output(finished.folder / "replaced")
    assert (kept.checkpoints(), kept.weight_bytes()) == ([6, 12], runs[1].weight_bytes())


def test_an_early_checkpoint_does_not_replace_a_finished_model(runs, longer, tmp_path):
    unsaved = {"save_strategy": "no"}
    train_and_stop(runs[0] | unsaved, tmp_path / "out", rows=2)
    output = train(runs[0] | unsaved, tmp_path / "out")
    for start in (True, checkpoint(output, 2).folder):
        stderr = without_touching(
            output.folder, longer | unsaved | {"resume_from_checkpoint": start}, 2
        )
        assert "no checkpoint to go on from after step 12" in the_error(stderr)


def test_an_extension_that_was_too_long_is_corrected_from_its_checkpoint(runs, finished, longer):
    train_and_stop(longer | RESUME | {"num_train_epochs": 30}, finished.folder, rows=2)
    start = {"resume_from_checkpoint": checkpoint(finished, 12).folder}
    assert_identical_runs(train(longer | start, finished.folder), runs[2])


def test_a_checkpoint_that_was_set_aside_is_not_mixed_with_the_folders_run(
    runs, finished, tmp_path
):
    other = train(runs[0] | {"seed": 7}, tmp_path / "other")
    aside = shutil.copytree(
        checkpoint(other, 6).folder, finished.folder / "replaced" / "checkpoint-6"
    )
    train(runs[0] | OVERWRITE | {"seed": 7, "resume_from_checkpoint": aside}, finished.folder)
    assert finished.series() == other.series()[6:]
    assert Output(finished.folder / "replaced-2").weight_bytes() == runs[1].weight_bytes()

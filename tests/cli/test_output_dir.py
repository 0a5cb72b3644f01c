"""What happens when output_dir already holds something."""

import re
import shutil
import signal

import pytest

from support.faults import running, train_and_stop
from support.outcomes import checkpoint, contents, log_of, the_error, without_touching
from support.runs import Output, run, train
from support.tiny import starting_from, tiny_job

OVERWRITE = {"overwrite_output_dir": True}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    job = tiny_job("causal_lm", folder) | {"max_steps": 4, "cache_dir": folder / "cache"}
    return job, train(job, folder / "out")


@pytest.fixture
def job(first_run):
    return first_run[0]


@pytest.fixture
def finished(first_run, tmp_path):
    return Output(shutil.copytree(first_run[1].folder, tmp_path / "out"))


def test_an_unfinished_job_resumes_even_when_told_to_overwrite(job, tmp_path):
    train_and_stop(job | OVERWRITE, tmp_path / "out", rows=2)
    plan = run(job | {"output_dir": tmp_path / "out", "dry_run": True}).stdout
    assert "after step 2" in plan
    assert log_of(train(job | OVERWRITE, tmp_path / "out")).count("step 1/4") == 1


def test_a_finished_job_says_so(job, finished):
    harmless = {"logging_steps": 2, "global_batch_size": None, "gradient_checkpointing": True}
    assert "already finished" in without_touching(finished.folder, job | harmless, 0)


def test_a_finished_job_is_trained_again_when_told_to_overwrite(job, finished):
    assert log_of(train(job | OVERWRITE, finished.folder)).count("step 1/4") == 2
    assert [row["step"] for row in finished.rows("loss")] == [1, 2, 3, 4]


def test_another_job_is_refused_with_the_keys_that_differ(job, finished):
    other = job | {"seed": 7, "learning_rate": 0.5, "global_batch_size": 4}
    message = the_error(without_touching(finished.folder, other, 2))
    assert set(re.findall(r"(\w+) \(", message)) == {"seed", "learning_rate", "global_batch_size"}
    assert "overwrite_output_dir" in message


def test_overwriting_removes_only_what_a_run_wrote(job, finished):
    kept = [finished.folder / name for name in ("notes.txt", "checkpoint-4-keep/a", "runs/mine")]
    for path in kept:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    train(job | OVERWRITE | {"max_steps": 2}, finished.folder)
    assert [path.read_text() for path in kept] == ["mine"] * 3
    assert not checkpoint(finished, 4).folder.exists()
    assert finished.series("step") == [1, 2, 2]
    assert len(list(finished.folder.glob("runs/events.*"))) == 1


def test_overwriting_sets_aside_what_is_in_the_way_and_not_ours(job, finished):
    names = ["pytorch_model.bin", "vocab.json", "checkpoint-2/trainer_state.json"]
    names += ["model.safetensors.index.json", "model-00001-of-00002.safetensors"]
    events = finished.folder / "runs" / "events.out.tfevents.1.host.1"
    for path in [events, *(finished.folder / name for name in names)]:
        path.parent.mkdir(exist_ok=True)
        path.write_text("theirs")
    train(job | OVERWRITE, finished.folder)
    aside = finished.folder / "replaced"
    assert {path: text for path, text in contents(aside).items() if text} == {
        aside / name: b"theirs" for name in names
    }
    assert events.read_text() == "theirs"
    assert f"did not write into {aside}" in log_of(finished)


@pytest.mark.parametrize("name", ["model.safetensors", "job.yaml"])
def test_a_file_that_lockstep_did_not_write_is_not_replaced(job, name, tmp_path):
    (tmp_path / name).write_text("# mine\n")
    assert "overwrite_output_dir" in the_error(without_touching(tmp_path, job, 2))
    train(job | OVERWRITE, tmp_path)
    assert (tmp_path / "replaced" / name).read_text() == "# mine\n"


def test_the_model_that_a_job_starts_from_is_never_overwritten(job, finished):
    for model in (finished, checkpoint(finished, 4)):
        stderr = without_touching(finished.folder, starting_from(job, model.folder) | OVERWRITE, 2)
        assert "holds the model that this job starts from" in the_error(stderr)


def test_a_second_job_in_the_same_folder_is_refused(job, tmp_path):
    job = job | {"max_steps": 1_000_000}
    with running(job, tmp_path / "out") as first:
        first.wait_for_log("step 1/")
        first.process.send_signal(signal.SIGSTOP)
        stderr = without_touching(tmp_path / "out", job | OVERWRITE | {"seed": 7}, 2)
    assert "another job is running" in the_error(stderr)


def test_model_and_time_are_filled_in_once(job, finished, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "org").symlink_to(tmp_path)
    job = job | dict.fromkeys(["model_type", "config_overrides", "tokenizer_name"])
    run(job | {"model_name_or_path": "org/out", "output_dir": "runs/{model}_{time}"}, 2)
    [folder] = (tmp_path / "runs").iterdir()
    assert re.fullmatch(r"org-out_\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d", folder.name)
    assert folder.name in (folder / "job.yaml").read_text()


def test_a_name_with_time_resumes_only_an_unfinished_run_of_the_same_job(job, tmp_path):
    name = tmp_path / "run_{time}"

    def statuses():
        return [Output(folder).summary()["status"] for folder in sorted(tmp_path.glob("run_*"))]

    train_and_stop(job, name, rows=2)
    train_and_stop(job | {"seed": 7}, name, rows=2)
    train(job, name)
    assert statuses() == ["finished", "stopped"]
    train(job, name)
    assert statuses() == ["finished", "stopped", "finished"]


def test_a_name_with_time_skips_a_folder_in_use(job, tmp_path):
    job = job | {"max_steps": 1_000_000}
    with running(job, tmp_path / "{time}") as first:
        first.wait_for_log("step 1/")
        first.process.send_signal(signal.SIGSTOP)
        train_and_stop(job, tmp_path / "{time}", rows=1)
    assert len(list(tmp_path.glob("*/job.yaml"))) == 2


def test_data_that_has_moved_is_still_the_same_job(job, tmp_path):
    train_and_stop(job, tmp_path / "out", rows=2)
    moved = {"train_file": shutil.copy(job["train_file"], tmp_path / "moved.jsonl")}
    assert log_of(train(job | moved | OVERWRITE, tmp_path / "out")).count("step 1/4") == 1

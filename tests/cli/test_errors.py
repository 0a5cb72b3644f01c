"""Exit codes, and errors that are printed once and say what to do."""

import re
import resource
import shutil
import socket
import subprocess

import pytest
from safetensors.numpy import save_file

from support.faults import fault
from support.outcomes import assert_identical_runs, require_devices, the_error
from support.programs import BUILD, mpirun
from support.runs import Output, command_line, run, train
from support.tiny import text_rows, tiny_job, write_jsonl

HOST = socket.gethostname()


@pytest.fixture
def job(tmp_path):
    places = {"output_dir": tmp_path / "out", "cache_dir": tmp_path / "cache"}
    return tiny_job("causal_lm", tmp_path) | places


@pytest.mark.parametrize(
    ("keys", "ranks", "named"),
    [
        ({"learning_rat": 1}, 3, "learning_rate"),
        ({"train_file": "absent.jsonl"}, 2, "absent.jsonl"),
        ({"text_column": "body"}, 1, "body"),
        ({"model_type": "gpt9"}, 1, "gpt9"),
        ({"metric_for_best_model": "spearman"}, 1, "spearman"),
        ({"resume_from_checkpoint": "absent"}, 1, "absent"),
        ({"output_dir": "out{time}", "resume_from_checkpoint": "absent"}, 1, "absent"),
        ({"output_dir": "train.jsonl/out"}, 1, "is a file"),
    ],
)
def test_a_bad_job_exits_with_2_and_makes_no_folder(job, keys, ranks, named, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run(job | keys, ranks, expect=2)
    assert named in the_error(result.stderr)
    assert result.stdout == ""
    assert not list(tmp_path.glob("out*"))


def test_running_out_of_memory_gives_the_keys_to_try(job):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))

    # The weights of this model alone take 4.8 GB.
    job |= {"config_overrides": "n_layer=24,n_embd=2048,n_head=16", "devices": "cpu"}
    result = subprocess.run(
        command_line(job), capture_output=True, text=True, preexec_fn=limit_memory, timeout=120
    )
    assert result.returncode == 1
    message = the_error(result.stderr)
    assert message.startswith("out of memory") and "adafactor" in message
    assert "frame #" not in result.stderr


def test_an_error_on_one_rank_is_printed_once_with_its_rank_and_host(job):
    no_memory = fault("fail", "allocate", 2000, rank=2)
    stderr = run(job | {"max_steps": 1000}, 3, env=no_memory, expect=1).stderr
    message = the_error(stderr)
    assert message.startswith(f"rank 2 on {HOST}: out of memory")
    assert "gradient_checkpointing" in message and "per_device_train_batch_size" in message
    assert message in (job["output_dir"] / "train.log").read_text()


@pytest.fixture(scope="module")
def one_node(tmp_path_factory):
    """A folder with data and a model, and a job that names them by relative paths."""
    folder = tmp_path_factory.mktemp("node")
    train(tiny_job("causal_lm", folder) | {"max_steps": 1}, folder / "model")
    shutil.rmtree(folder / "cache")
    job = {"model_name_or_path": "model", "train_file": "train.jsonl", "max_steps": 3}
    return folder, job | {"cache_dir": "cache", "output_dir": "out", "logging_steps": 1}


@pytest.fixture
def nodes(one_node, tmp_path):
    """A copy of that folder for each of two ranks, and a function that starts them there."""
    original, job = one_node
    folders = [shutil.copytree(original, tmp_path / name) for name in ("first", "second")]

    def start(**second_keys):
        command = [*mpirun(1), "--wdir", folders[0], *command_line(job), ":", "-np", "1"]
        command += ["--wdir", folders[1], *command_line(job | second_keys)]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    return *folders, start


def test_ranks_need_not_share_a_disk(one_node, nodes, monkeypatch):
    first, second, start = nodes
    assert start().returncode == 0
    assert any((first / "cache").iterdir()) and any((second / "cache").iterdir())
    assert not (second / "out").exists()
    monkeypatch.chdir(second)
    assert_identical_runs(Output(first / "out"), train(one_node[1], second / "shared", 2))


def change_data(folder):
    write_jsonl(folder / "train.jsonl", text_rows(48, seed=3))


def change_weights(folder):
    weights = Output(folder / "model").weights()
    weights["transformer.ln_f.bias"][0] += 1e-6
    save_file(weights, folder / "model" / "model.safetensors", {"format": "pt"})


@pytest.mark.parametrize(
    ("change", "keys", "cause"),
    [
        (None, {"seed": 7}, "has a different job than rank 0: seed"),
        (change_data, {}, "sees different data in train_file"),
        (change_weights, {}, "sees different weights"),
    ],
)
def test_ranks_that_differ_are_refused(nodes, change, keys, cause):
    first, second, start = nodes
    if change:
        change(second)
    result = start(**keys)
    assert result.returncode == 2
    assert f"rank 1 on {HOST} {cause}" in the_error(result.stderr)
    assert not (first / "out").exists()


def test_help_and_version_go_to_stdout():
    for flag, expected in (("--help", "learning_rate"), ("--version", "Lockstep ")):
        result = subprocess.run([BUILD / "train", flag], capture_output=True, text=True, check=True)
        assert expected in result.stdout and result.stderr == ""


@pytest.mark.gpu
@pytest.mark.parametrize("ranks", [1, 2])
def test_doctor_reports_versions_ranks_bandwidth_and_checks(ranks):
    require_devices(ranks)
    report = run({}, ranks, "doctor").stdout
    assert report.count("Versions") == 1 and "LibTorch" in report and "Open MPI" in report
    assert len(re.findall(rf"rank \d +{HOST}, .* thread", report)) == ranks
    assert bool(re.search(r"all-reduce .*B/s", report)) == (ranks > 1)
    assert re.search(r"fp32 attention +ok", report) and "FAILED" not in report

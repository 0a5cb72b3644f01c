"""The other commands, given what a run left behind."""

import gzip
import json
import re

import pytest

from support.outcomes import log_of
from support.runs import run, train
from support.tiny import tiny_job

PROMPT = "the red"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    job = tiny_job("causal_lm", folder) | {"max_steps": 3, "cache_dir": folder / "cache"}
    job |= {"validation_file": None, "validation_split_percentage": 20}
    job |= {"sample_prompts": PROMPT, "max_new_tokens": 8}
    return job, train(job, folder / "out")


def test_eval_finds_the_runs_validation_split(finished):
    job, output = finished
    printed = run(job | {"model_name_or_path": output.folder}, command="eval").stdout
    assert json.loads(printed)["eval_loss"] == pytest.approx(output.summary()["eval_loss"])


def test_the_logged_sample_is_what_generate_gives(finished):
    job, output = finished
    (sample,) = re.findall(rf'Sample: "{PROMPT}" continues with (".*")', log_of(output))
    keys = job | {"model_name_or_path": output.folder, "prompt": PROMPT}
    assert run(keys, command="generate").stdout == json.loads(sample) + "\n"


def test_a_job_file_that_names_the_base_model_gets_a_note(finished, tmp_path):
    _, output = finished
    keys = {"model_name_or_path": output.folder, "output_dir": tmp_path, "max_new_tokens": 1}
    assert f"not the one trained into {tmp_path}" in run(keys, command="generate").stderr


def test_tokenize_reads_files_as_training_does(tmp_path):
    file = tmp_path / "texts.jsonl.gz"
    file.write_bytes(gzip.compress('"ä"\r\n"b"'.encode("utf-16")))
    printed = run({"tokenizer_name": "bytes", "input_file": file}, command="tokenize").stdout
    assert [json.loads(line) for line in printed.splitlines()] == [list("ä".encode()), list(b"b")]

"""What each command reads, what it says of the rest, and generating from a file."""

import json
import re
import subprocess

import pytest
from transformers import AutoTokenizer

from support.outcomes import the_error
from support.programs import BUILD
from support.reference import greedy_text
from support.runs import flags, run
from support.small_models import save_small_model
from support.tiny import write_jsonl

PROMPTS = ["the red", 'a "blue",\nship', " old ", "the red", "stone"]


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """The keys that name a model, and its continuations of PROMPTS in transformers."""
    folder = tmp_path_factory.mktemp("llama")
    model, tokenizer = save_small_model(folder, "llama"), AutoTokenizer.from_pretrained(folder)
    keys = {"model_name_or_path": folder, "max_new_tokens": 8}
    return keys, [greedy_text(model, tokenizer, prompt, 8) for prompt in PROMPTS]


def generated(keys, ranks=1):
    return [json.loads(line) for line in run(keys, ranks, "generate").stdout.splitlines()]


@pytest.mark.parametrize(
    ("row", "column", "ranks"),
    [({"id": 1}, "prompt", 2), ({}, "anything", 1), ({"prompt": "not this"}, "question", 1)],
)
def test_generate_continues_each_row_in_order(llama, row, column, ranks, tmp_path):
    keys, expected = llama
    file = write_jsonl(tmp_path / "in.jsonl", [row | {column: prompt} for prompt in PROMPTS])
    keys = keys | {"input_file": file, "prompt_column": column if "prompt" in row else None}
    assert generated(keys, ranks) == [{"text": text} for text in expected]


def test_samples_differ_between_rows_but_not_between_rank_counts(llama, tmp_path):
    file = write_jsonl(tmp_path / "in.jsonl", [{"prompt": "the red"}] * 3)
    keys = llama[0] | {"input_file": file, "do_sample": True}
    lines = generated(keys)
    assert len({line["text"] for line in lines}) == 3
    assert generated(keys, 2) == lines


def test_generate_checks_its_whole_input_first(llama, tmp_path):
    keys = llama[0] | {"input_file": tmp_path / "in.jsonl"}
    assert "in.jsonl" in the_error(run(keys, command="generate", expect=2).stderr)
    write_jsonl(tmp_path / "in.jsonl", [{"prompt": "a"}, {"prompt": "a" * 100}])
    result = run(keys, command="generate", expect=2)
    assert "in.jsonl, row 2" in the_error(result.stderr) and result.stdout == ""


@pytest.mark.parametrize(
    ("command", "keys", "named"),
    [
        ("generate", {"prompt": "a", "input_file": "f"}, "either prompt or input_file"),
        ("generate", {"test_file": "f"}, "--test_file would not be read"),
        ("generate", {"sample_prompts": "a"}, "--sample_prompts would not be read"),
        ("eval", {"test_file": "f", "input_file": "f"}, "--input_file would not be read"),
        ("score", {"input_file": "f", "validation_file": "f"}, "--validation_file would not"),
        ("tokenize", {"input_file": "f", "prompt": "a"}, "--prompt would not be read"),
        ("train", {"train_file": "f", "dry_run": True, "prompt": "a"}, "sample_prompts"),
    ],
)
def test_an_input_that_would_be_ignored_is_an_error(command, keys, named):
    stderr = run({"model_name_or_path": "m"} | keys, command=command, expect=2).stderr
    assert named in the_error(stderr)


def test_an_ignored_flag_gets_a_warning_and_a_job_files_key_none(llama, tmp_path):
    keys, expected = llama
    keys = keys | {"prompt": PROMPTS[0]}
    result = run(keys | {"learning_rate": 1, "max_length": 5}, command="generate")
    assert "WARNING: `train generate` ignores --learning_rate, --max_length\n" in result.stderr
    (tmp_path / "job.yaml").write_text("learning_rate: 1\ntrain_file: f\ninput_file: f\n")
    command = [BUILD / "train", "generate", tmp_path / "job.yaml", *flags(keys)]
    quiet = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (quiet.stdout, quiet.stderr) == (expected[0] + "\n", "")


def keys_in_help(*arguments):
    text = subprocess.run([BUILD / "train", *arguments], capture_output=True, text=True, check=True)
    return set(re.findall(r"^  --(\w+)$", text.stdout, re.MULTILINE))


@pytest.mark.parametrize(
    ("command", "own", "other"),
    [
        ("train", "learning_rate", "input_file"),
        ("eval", "validation_file", "learning_rate"),
        ("score", "pair_columns", "train_file"),
        ("generate", "top_p", "block_size"),
        ("tokenize", "tokenizer_name", "devices"),
        ("doctor", "devices", "model_name_or_path"),
    ],
)
def test_a_commands_help_lists_only_its_keys(command, own, other):
    listed = keys_in_help(command, "--help")
    assert own in listed and other not in listed
    assert listed == keys_in_help("help", command)
    assert listed | {other} <= keys_in_help("--help")

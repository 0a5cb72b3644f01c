"""Past each limit in docs/data.md comes a refusal, which `refusal` caps in memory and time."""

import gzip
import json
from pathlib import Path

import pytest

from data.corpus_probe import examples, refusal

MIB = 2**20
# The file's name, its start, a piece that is repeated to a size in MiB, and the message.
ENDLESS = {
    "line": ("a.csv", "text\n", "x", 70, "line 2: the line is longer than the limit of 64 MiB"),
    "quote": ("a.csv", 'id,text\n1,"', "x" * 1023 + "\n", 70, "line 2: a quote opens here"),
    "row": ("a.csv", 'id,text\n1,"', "x" * 1020 + '\n","', 70, "line 2: the row is longer"),
    "cells": ("a.csv", "", "a,", 1, "line 1: the row has more than the limit of 100000 cells"),
    "string": ("a.jsonl", '{"text": "', "x", 70, "line 1: the record does not end within"),
    "nesting": ("a.jsonl", '{"text": ', "[", 70, "nested deeper than the limit of 1000 levels"),
    "word": ("a.txt", "", "x", 70, "limit of 64 MiB with no space or line break"),
    "gzip": ("a.txt", "", "a b\n", 4096, "expands beyond the limit of 200 times"),
    "gzip of UTF-16": ("a.txt", "", "a\0 \0", 4096, "expands beyond the limit of 200 times"),
}


@pytest.mark.parametrize("case", ENDLESS)
def test_an_endless_file_is_refused_at_the_limit(write, case):
    name, start, piece, size, message = ENDLESS[case]
    mebibyte = gzip.compress(piece.encode() * (MIB // len(piece)))
    assert message in refusal(write(name + ".gz", gzip.compress(start.encode()) + mebibyte * size))


def test_a_json_record_has_a_limit_on_its_keys(write):
    record = json.dumps({f"k{number}": 1 for number in range(100_001)})
    assert "limit of 100000 values" in refusal(write("a.jsonl", record))


def test_the_widest_table_without_the_wanted_columns_is_refused(write):
    row = "a,b;c|d\t" * 99_999 + "\n"
    assert "line 1" in refusal(write("a.csv", row * 60), task="cross_encoder")


def test_records_at_the_limits_are_read(write):
    deep = '{"text": "a", "more": ' + "[" * 999 + "]" * 999 + "}"
    assert examples(write("a.jsonl", deep)) == ["a"]
    assert examples(write("a.csv", "x," * 99_999 + "text\n" + "," * 99_999 + "a\n")) == ["a"]


def laughs():
    lines = [f"k{level}: &a{level} [{f'*a{level - 1}, ' * 9}]" for level in range(1, 30)]
    return "\n".join(["k0: &a0 [x]", *lines])


JOBS = {
    "size": ("#" * 2 * MIB, "too large for a job file"),
    "nesting": ("prompt: " + "[" * 40_000, "job.yaml:1: this is nested deeper than the limit"),
    "brackets": ("prompt: " + "[" * 1_000_000, "limit of 50000 brackets"),
    "nested lists": ("- " * 500_000, "nested deeper"),
    "values": ("sample_prompts:\n" + "- a\n" * 200_000, "limit of 50000 values"),
    "keys": ("".join(f"k{number}: 1\n" for number in range(501)), "too many keys"),
    "nested aliases": (laughs(), "with its aliases expanded"),
    "long aliases": (f"prompt: &a {'a' * 500_000}\nk:\n" + "- *a\n" * 40_000, "aliases expanded"),
    "long key": (f"? {'k' * 1_000_000} #:\n: 1\n", "not a known key"),
    "stray comma": (",", "not valid YAML"),
}


@pytest.mark.parametrize("case", JOBS)
def test_a_job_file_is_refused_at_the_limit(write, case):
    content, message = JOBS[case]
    assert message in refusal(Path("unread.txt"), write("job.yaml", content))


def test_a_job_file_without_an_end_is_refused():
    assert "too large for a job file" in refusal(Path("unread.txt"), Path("/dev/zero"))

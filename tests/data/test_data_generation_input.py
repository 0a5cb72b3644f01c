"""The prompts of `train generate --input_file` are the rows that Python's writers were given."""

import csv
import io
import json

import pytest

from data.corpus_probe import load, refusal

PROMPTS = [" Why, then?\n", 'Say "ä"', "null", "Why?", "Why?"]


def saved(name, rows):
    if name.endswith(".json"):
        return json.dumps(rows, indent=1)
    if name.endswith(".jsonl"):
        return "".join(json.dumps(row) + "\n" for row in rows)
    table = io.StringIO()
    writer = csv.DictWriter(table, rows[0], delimiter="\t" if name.endswith(".tsv") else ",")
    writer.writeheader()
    writer.writerows(rows)
    return table.getvalue()


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.json", "a.jsonl"])
@pytest.mark.parametrize(
    ("column", "others", "keys"),
    [
        ("prompt", {"text": "x"}, {}),
        ("question", {}, {}),
        ("question", {"prompt": "x"}, {"prompt_column": "question", "response_column": "answer"}),
    ],
)
def test_every_row_gives_its_prompt_in_order(write, name, column, others, keys):
    path = write(name, saved(name, [{**others, column: prompt} for prompt in PROMPTS]))
    assert load(path, prompts=True, **keys) == PROMPTS


def test_a_text_file_gives_a_prompt_per_line(write):
    text = 'prompt\r\n"Why", then? \r\n b\r\n'
    assert load(write("a.txt", text + " \r\n"), prompts=True) == text.splitlines()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "a\n\nb\n", "a.txt, line 2: the prompt is empty"),
        ("a.jsonl", '{"prompt": "a"}\n{"prompt": null}\n', "a.jsonl, line 2: the prompt is empty"),
        ("a.csv", 'prompt\na\n""\nb\n', "a.csv, line 3: the prompt is empty"),
        ("a.csv", "prompt,more\na,b\n,\n", "a.csv, line 3: the prompt is empty"),
        ("a.csv", "q,more\na,b\n", "set prompt_column to say what to read; the columns are 'q',"),
        ("a.csv", "prompt\n", "a.csv has no prompts"),
    ],
)
def test_a_row_without_a_prompt_is_refused(write, name, content, cause):
    assert cause in refusal(write(name, content), prompts=True)


def test_a_missing_file_is_refused(tmp_path):
    assert "input_file: cannot open" in refusal(tmp_path / "a.txt", prompts=True)

"""JSON files give the records that Python's `json` and `datasets` read."""

import json
import math

import datasets
import pytest

from data.corpus_probe import examples, load, refusal

SIDE_LISTS = [
    {"comments": [{"text": "Nice"}, {"text": "Thanks"}]},
    {"authors": [{"name": "A. Writer"}]},
    {"comments": [{"text": "Nice"}], "authors": [{"name": "A. Writer"}]},
]


@pytest.mark.parametrize("side", SIDE_LISTS)
@pytest.mark.parametrize(("column", "keys"), [("text", {}), ("Wörter", {"text_column": "Wörter"})])
def test_a_file_that_is_one_record_may_have_lists(write, tmp_path, side, column, keys):
    files = [write(f"{i}.json", json.dumps({**side, column: f"Story {i}"})) for i in range(3)]
    expected = datasets.Dataset.from_json(list(map(str, files)), cache_dir=tmp_path / "datasets")
    corpus = load(tmp_path / "*.json", **keys)
    assert corpus["examples"] == list(expected[column])
    assert corpus["warnings"] == []


def test_a_list_beside_other_values_is_taken_with_one_warning(write, tmp_path):
    for name in "a.json", "b.json":
        write(name, json.dumps({"body": "Story", **SIDE_LISTS[0]}))
    (warning,) = load(tmp_path / "*.json")["warnings"]
    assert "a.json and 1 more: the records are the items of 'comments'" in warning
    assert "set text_column to choose among 'body'" in warning
    assert examples(tmp_path / "*.json", text_column="body") == ["Story"] * 2
    assert "set pair_columns to choose among" in refusal(tmp_path / "a.json", task="cross_encoder")


def test_the_first_rules_take_a_list_for_the_records(write):
    path = write("a.json", json.dumps({"text": "Story", **SIDE_LISTS[0]}))
    assert examples(path, rules=1) == ["Nice", "Thanks"]


def saved_every_way(write, rows):
    yield write("a.json", json.dumps(rows, indent=1))
    yield write("b.json", json.dumps({"best": math.inf, "data": rows}))
    yield write("c.jsonl", "\n".join(map(json.dumps, rows)))


@pytest.mark.parametrize("number", [math.nan, math.inf, -math.inf])
def test_pythons_numbers_are_read_only_in_unused_columns(write, number):
    texts = ['NaN, "Infinity" \\', "-Infinity"]
    rows = [
        {"NaN": number, "more": [1, {"x": number}], "text": text, "z": number} for text in texts
    ]
    for path in saved_every_way(write, rows):
        assert examples(path) == texts
        cause = f"in place of {json.dumps(number)} in the column 'z'"
        assert cause in refusal(path, text_column="z")
    path = write("d.jsonl", '["a", "b", 1]\n' + json.dumps(["c", "d", number]))
    assert "line 2: a text or a finite number" in refusal(path, task="cross_encoder")

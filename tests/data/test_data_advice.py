"""A refusal names the real cause, offers no key that would not help, and its advice works."""

import re

import pytest

from data.corpus_probe import load, refusal
from support.tiny import write_jsonl

PAIRS = {"task": "cross_encoder"}
CLASSES = ["entailment", "neutral", "contradiction"]


def labelled(path, labels):
    return write_jsonl(path, [{"premise": "a", "hypothesis": "b", "label": x} for x in labels])


@pytest.mark.parametrize("mark", [-1, "-", "NaN"])
@pytest.mark.parametrize("classes", [[0, 1, 2], CLASSES])
@pytest.mark.parametrize("num_labels", [1, 3])
def test_a_mark_for_no_label_is_not_taken_for_a_class(tmp_path, mark, classes, num_labels):
    path = labelled(tmp_path / "a.jsonl", [*classes, mark, *classes, mark])
    message = refusal(path, num_labels=num_labels, **PAIRS)
    assert re.search(f"line 4: the label '?{mark}'? usually stands for no label.* 2 such", message)
    assert not re.search("num_labels|label_range", message)
    clean = labelled(tmp_path / "b.jsonl", [*classes, None])
    assert load(clean, num_labels=3, **PAIRS)["skipped"] == 1
    assert "no label" in refusal(clean, validation_file=path, num_labels=3, **PAIRS)


@pytest.mark.parametrize(
    ("labels", "held", "num_labels", "advice", "no_advice"),
    [
        ([0, 1], [-1, -1], 2, "leave the file out of validation_file", "num_labels"),
        ([-1, 1], [1], 1, "set label_range: [-1, 1]", "num_labels"),
        ([-1, -0.5, 1], [1], 1, "set label_range to their scale", "no label"),
        ([0, 1, 2], [1], 1, "if they are classes, set num_labels: 3", "no label"),
        ([1, 2, 3], [1], 3, "subtract 1", "num_labels"),
        ([0, 1, 76], [1], 2, "correct it", "num_labels"),
        ([0, 1], [0, 1, 2], 2, "correct it", "num_labels"),
        ([0, 1], ["good", "bad"], 1, "the model gives a score", "num_labels"),
        (["+", "-"], ["+"], 1, "set num_labels: 2", "no label"),
        ([f"word{i}" for i in range(77)], [1], 1, "is a text", "num_labels"),
    ],
)
def test_advice_on_labels_fits_them(tmp_path, labels, held, num_labels, advice, no_advice):
    keys = {"validation_file": labelled(tmp_path / "b.jsonl", held), "num_labels": num_labels}
    message = refusal(labelled(tmp_path / "a.jsonl", labels), **keys, **PAIRS)
    assert advice in message
    assert no_advice not in message


@pytest.mark.parametrize(
    ("columns", "keys"),
    [
        (["anchor", "positive", "negative"], {}),
        (["query", "pos", "neg"], {}),
        (["query", "passage", "hard_negative"], {"num_labels": 2}),
        (["query", "positive", "negative_1", "negative_2"], {}),
        (["anchor", "positive", "negative"], {"pair_columns": "anchor,positive"}),
        (["a", "b", "c"], {"pair_columns": "a,b"}),
    ],
)
def test_triplets_are_called_triplets(tmp_path, columns, keys):
    rows = [dict.fromkeys(columns, f"This is text {i}.") for i in range(77)]
    message = refusal(write_jsonl(tmp_path / "a.jsonl", rows), **keys, **PAIRS)
    assert "triplet" in message.removeprefix(str(tmp_path))
    assert not re.search("num_labels|pair_columns", message)


def test_no_key_is_offered_for_a_column_that_is_not_there(write):
    message = refusal(write("a.csv", "anchor,positive\na,b\n"), **PAIRS)
    assert "too few columns are left for label_column" in message

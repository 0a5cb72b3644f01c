"""A column that the job leaves open is chosen once, and then read by its name in every file."""

import csv
import json

import pytest

from data.corpus_probe import examples, load, refusal

PAIRS = {"task": "cross_encoder"}
TRAIN = "ticket,article,label\nq1,d1,1\n"
SWAPPED = "label,Article,Ticket\n0,d2,q2\n"


def by_name(*paths):
    rows = [row for path in paths for row in csv.DictReader(path.read_text().lower().splitlines())]
    return [[row["ticket"], row["article"], float(row["label"])] for row in rows]


@pytest.mark.parametrize("names", [("ticket", "article"), ("left", "right")])
def test_later_files_are_read_by_the_first_files_names(write, tmp_path, names):
    first, second = names
    rows = [{first: "q1", second: "d1", "y": 1}, {"label": 5, "y": 0, second: "d2", first: "q2"}]
    for name, row in zip(["1.jsonl", "2.jsonl"], rows, strict=True):
        write(name, json.dumps(row))
    expected = [[row[first], row[second], row["y"]] for row in rows]
    keys = {"validation_file": tmp_path / "2.jsonl", "cache_dir": tmp_path / "cache", **PAIRS}
    for reused in False, True:
        corpus = load(tmp_path / "?.jsonl", label_column="y", **keys)
        assert (corpus["examples"], corpus["validation"]) == (expected, expected[1:])
        assert corpus["reused"] == reused
        assert corpus["read"] == {
            "train_file": {"files": 2, "columns": [first, second, "y"]},
            "validation_file": {"files": 1, "columns": [first, second, "y"]},
        }
        assert len(corpus["warnings"]) == 1


def test_a_store_is_not_reused_for_another_choice(write, tmp_path):
    held = write("held.csv", "left,right,label\nl,r,1\n")
    for header, expected in ("left,right", ["l", "r", 1]), ("right,left", ["r", "l", 1]):
        path = write("a.csv", f"{header},label\nx,y,1\n")
        corpus = load(path, validation_file=held, cache_dir=tmp_path / "cache", **PAIRS)
        assert corpus["validation"] == [expected]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("question", "passage"),
        ("search_query", "title"),
        ("topic", "doc_text"),
        ("anchor", "positive"),
        ("s1", "s2"),
        ("sent_A", "sent_B"),
    ],
)
def test_the_query_goes_first_in_either_order(write, first, second):
    row = {first: "q", second: "d", "label": 1}
    for keys in row, dict(reversed(row.items())):
        path = write("a.jsonl", json.dumps(keys))
        assert examples(path, **PAIRS) == [["q", "d", 1]]
        assert examples(path, score=True) == [["q", "d", 0]]
        assert examples(path, pair_columns=f"{second},{first}", **PAIRS) == [["d", "q", 1]]


@pytest.mark.parametrize(
    ("train", "held", "keys", "column"),
    [
        (TRAIN, "article,issue,label\nd,q,1\n", PAIRS, "ticket"),
        (TRAIN, "ticket,article,score\nq,d,1\n", PAIRS, "label"),
        ("text\na\n", "title\nb\n", {}, "text"),
        ("body\na\n", "text\nb\n", {}, "body"),
    ],
)
def test_a_file_without_the_chosen_column_is_refused(write, train, held, keys, column):
    message = refusal(write("a.csv", train), validation_file=write("b.csv", held), **keys)
    assert f"b.csv, line 1: the job's first file is read by the column '{column}'" in message


def test_pairs_to_score_are_read_by_the_columns_of_training(write, tmp_path):
    train = write("train.csv", "qid,right,left,label\n1,r,l,1\n")
    keys = {"score": True, "train_file": train, "group_column": "qid"}
    assert examples(write("a.csv", "left,right\nl,r\n"), **keys) == [["r", "l", 0]]
    assert examples(write("b.csv", "passage,query\nd,q\n"), **keys) == [["q", "d", 0]]
    assert "set pair_columns" in refusal(write("c.csv", "left,other\nl,r\n"), **keys)
    train.unlink()
    (warning,) = load(tmp_path / "a.csv", **keys)["warnings"]
    assert "using 'left' and 'right'" in warning


def test_the_rules_decide_whether_each_file_chooses_for_itself(write, tmp_path):
    train, held = write("a.csv", TRAIN), write("b.csv", SWAPPED)
    keys = {"validation_file": held, "cache_dir": tmp_path / "cache", **PAIRS}
    assert load(tmp_path / "?.csv", **keys)["examples"] == by_name(train, held)
    old = load(tmp_path / "?.csv", rules=1, **keys)
    assert (old["examples"], old["validation"]) == (
        [["q1", "d1", 1], ["d2", "q2", 0]],
        [["d2", "q2", 0]],
    )


def test_a_lone_tsv_column_may_have_quoted_line_breaks(write):
    path = write("a.tsv", 'text\n"one\ntwo"\nthree\n')
    with path.open() as file:
        assert examples(path) == [row["text"] for row in csv.DictReader(file, delimiter="\t")]
    assert examples(path, rules=1) == ['"one', 'two"', "three"]

"""Which of a cross-encoder's layouts a file has, and the pairs that come of it."""

import json

import datasets
import pandas as pd
import pytest
from transformers import AutoTokenizer

from support.outcomes import the_error
from support.runs import run
from support.small_models import save_small_model
from support.tiny import write_jsonl

Q, P, N, M = "the fox", "a dog sees", "old river", "blue stone"
TRIPLET = [(Q, P, 1), (Q, N, 0)]
FOUR = [*TRIPLET, (Q, M, 0)]
GRADED = [(Q, P, 2), (Q, N, 0), (Q, M, 1)]
LIST = {"query": Q, "docs": [P, N, M], "labels": [2, 0, 1]}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    save_small_model(folder, "bert")
    return folder


def job(model, file, keys):
    given = {"task": "cross_encoder", "model_name_or_path": model, "train_file": file}
    return given | {"validation_split_percentage": 0} | keys


def assert_reads(model, file, keys, loss, pairs):
    shown = run(job(model, file, keys) | {"as_json": True}, command="preview").stdout.splitlines()
    tokenizer = AutoTokenizer.from_pretrained(model)
    expected = [{"input_ids": tokenizer(a, b).input_ids, "label": label} for a, b, label in pairs]
    assert list(map(json.loads, shown)) == expected
    plan = run(job(model, file, keys) | {"dry_run": True}).stdout
    assert (f"loss         {loss}" if loss else "layout       labelled pair") in plan


def refusal(model, file, keys):
    return the_error(run(job(model, file, keys) | {"dry_run": True}, expect=2).stderr)


CASES = {
    "pairs": ([{"id": 7, "question": Q, "answer": P}], {}, "multiple_negatives", TRIPLET[:1]),
    "triplets": ([{"negative": N, "anchor": Q, "positive": P}], {}, "multiple_negatives", TRIPLET),
    "a usual pair and a negative": (
        [{"query": Q, "passage": P, "hard_negative": N}],
        {},
        "multiple_negatives",
        TRIPLET,
    ),
    "more negatives than a record marks": (
        [{"query": Q, "positive": P} | {f"negative_{i}": N for i in range(40)}],
        {},
        "multiple_negatives",
        TRIPLET[:1] + TRIPLET[1:] * 40,
    ),
    "FlagEmbedding": (
        [{"query": Q, "pos": [P, M], "neg": [N, "", None], "neg_scores": [1, 2, 3], "prompt": "x"}],
        {},
        "multiple_negatives",
        [(Q, P, 1), (Q, M, 1), (Q, N, 0)],
    ),
    "by position": (
        [{"a": Q, "b": P, "c": N, "d": M}],
        {"loss": "multiple_negatives"},
        "mul",
        FOUR,
    ),
    "named columns": (
        [{"a": P, "b": Q, "negatives": [N, M]}],
        {"pair_columns": ["b", "a"], "pos_weight": 2},
        "bce",
        FOUR,
    ),
    "ids, scores and counts of negatives": (
        [
            {
                "query": Q,
                "pos": P,
                "hard_neg1": N,
                "negativeId": 5,
                "negative_score_1": 1,
                "num_negatives": 1,
            }
        ],
        {},
        "multiple_negatives",
        TRIPLET,
    ),
    "negatives of any name": (
        [{"query": Q, "passage1": P, "passage2": N, "score": 1}],
        {"pair_columns": ["query", "passage1"], "negative_columns": ["passage2"]},
        "margin_mse",
        [(Q, P, 0), (Q, N, -1)],
    ),
    "a gap in a list, as pandas writes it": (
        [{"query": Q, "pos": [P], "neg": [N, float("nan")]}],
        {},
        "multiple_negatives",
        TRIPLET,
    ),
    "the evaluator's candidates": (
        [{"query": Q, "positive": [P], "documents": [N, P, M]}],
        {},
        "multiple_negatives",
        FOUR,
    ),
    "DPR": (
        [
            {
                "question": Q,
                "answers": [M],
                "positive_ctxs": [{"title": "a dog", "text": "sees"}],
                "hard_negative_ctxs": [{"title": "", "text": N}],
            }
        ],
        {},
        "multiple_negatives",
        TRIPLET,
    ),
    "a missing margin": (
        [{"query": Q, "positive": P, "negative": N, "score": x} for x in (None, 2)],
        {},
        "margin_mse",
        [(Q, P, 0), (Q, N, -2)],
    ),
    "missing labels": ([LIST | {"labels": None}, LIST], {}, "lambda", GRADED),
    "pairs with an id and a relevance": (
        [{"qid": 3, "query": Q, "passage": P, "relevance": 1}],
        {},
        None,
        TRIPLET[:1],
    ),
    "a margin": (
        [{"query": Q, "positive": P, "negative": N, "score": 2.5}],
        {},
        "margin_mse",
        [(Q, P, 0), (Q, N, -2.5)],
    ),
    "lists": ([{"query_id": 3} | LIST], {}, "lambda", GRADED),
    "lists in a range": (
        [LIST],
        {"label_range": [0, 4], "loss": "mse"},
        "mse",
        [(a, b, label / 4) for a, b, label in GRADED],
    ),
    "groups that are not adjacent": (
        [
            {"qtext": a, "label": label, "atext": b}
            for a, b, label in [(Q, P, True), (M, N, True), (Q, N, False), (Q, M, None)]
        ],
        {"loss": "ranknet", "group_column": "qtext"},
        "ranknet",
        [*TRIPLET, (M, N, 1)],
    ),
    "labelled pairs with groups, as released": (
        [{"query": Q, "passage": P, "label": 1}],
        {"group_column": "query"},
        None,
        TRIPLET[:1],
    ),
    "a label that is called negative": (
        [{"query": Q, "passage": P, "is_negative": x} for x in (None, 1)],
        {},
        None,
        TRIPLET[:1],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_layout_needs_no_key(name, model, tmp_path):
    rows, keys, loss, pairs = CASES[name]
    assert_reads(model, write_jsonl(tmp_path / "a.jsonl", rows), keys, loss, pairs)


@pytest.mark.parametrize("separator", [",", "\t", ";"])
def test_triplets_in_a_table(separator, model, tmp_path):
    table = pd.DataFrame([{"anchor": Q, "positive": P, "negative": N}])
    table.to_csv(tmp_path / "a.csv", sep=separator)
    assert_reads(model, tmp_path / "a.csv", {}, "multiple_negatives", TRIPLET)
    table.to_csv(tmp_path / "b.txt", sep=separator, header=False, index=False)
    keys = {"column_names": list(table)}
    assert_reads(model, tmp_path / "b.txt", keys, "multiple_negatives", TRIPLET)


def test_lists_in_a_table_are_json_or_the_message_says_so(model, tmp_path):
    pd.DataFrame([LIST]).map(json.dumps).assign(query=Q).to_csv(tmp_path / "a.csv", index=False)
    assert_reads(model, tmp_path / "a.csv", {}, "lambda", GRADED)
    pd.DataFrame([LIST]).to_csv(tmp_path / "pandas.csv")
    datasets.Dataset.from_list([LIST]).to_csv(tmp_path / "datasets.csv")
    for name in ("pandas.csv", "datasets.csv"):
        assert "line 2: '['" in (message := refusal(model, tmp_path / name, {}))
        assert "a list as Python prints it" in message


@pytest.mark.parametrize(
    ("rows", "keys", "cause"),
    [
        ([LIST, LIST | {"labels": [1]}], {}, "line 2: there are 3 document(s), but 1 label(s)"),
        ([LIST | {"labels": [1, "good", 0]}], {}, "line 1: the label 'good' is not a number"),
        ([LIST | {"labels": [1, 900, 0]}], {}, "too high for lambda"),
        ([LIST | {"labels": [-9, -8, -2]}], {}, "one above 0; label_range"),
        ([{"query": Q, "docs": [P, N], "marks": [1, 0]}], {}, "set label_column if one has"),
        ([{"query": Q, "positive": P, "source": "web"}], {}, "or else `loss: multiple_negatives`"),
        ([{"query": Q, "positive": P}], {"negative_columns": ["x"]}, "negative_columns names 'x'"),
        (
            [{"query": Q, "passage": P, "label": 1}],
            {"metric_for_best_model": "ndcg@10"},
            "needs group_column",
        ),
        ([LIST], {"loss": "bce"}, "the label 2 is outside label_range"),
        ([LIST | {"labels": [1, 1, 1]}], {}, "no query has two documents with different labels"),
        ([LIST | {"docs": [{"body": P}] * 3}], {}, "a list of documents needs texts"),
        ([LIST], {"label_column": "grades", "loss": "lambda"}, "label_column names 'grades'"),
        ([{"query": Q, "positive": P}], {"loss": "lambda"}, "neither labels nor negatives"),
        ([{"query": Q, "positive": P}], {"num_negatives": 0}, "neither labels nor negatives"),
        ([{"query": Q, "pos": P, "neg": N}], {"loss": "margin_mse"}, "needs a teacher's margins"),
        ([{"query": Q, "pos": P, "neg": N, "label": [1, 2, 3]}], {}, "a margin for each negative"),
        # Either of the last two may be the label, so these are not taken for positives.
        ([{"query": Q, "passage": P, "x": 1, "y": 0}], {}, "set label_column"),
        ([LIST], {"loss": "lambda", "pos_weight": 2}, "pos_weight is for `loss: bce`"),
        ([LIST], {"loss": "lambda", "num_negatives": 2}, "num_negatives is for"),
    ],
)
def test_a_refusal_names_the_cause(rows, keys, cause, model, tmp_path):
    assert cause in refusal(model, write_jsonl(tmp_path / "a.jsonl", rows), keys)


@pytest.mark.parametrize(
    ("row", "keys", "columns", "warning"),
    [
        (
            {"query": Q, "positive_1": P, "positive_2": M, "negative_1": N},
            {"loss": "multiple_negatives"},
            '"query", "positive_1", "negative_1"',
            "the column(s) 'positive_2' are not used",
        ),
        (
            {"query": Q, "passage": P, "negative": N, "score": 1},
            {},
            '"query", "passage", "score"',
            "labelled pairs, without 'negative'",
        ),
        (LIST | {"labels": [2, -1, -3]}, {}, '"query", "docs", "labels"', "labels below 0"),
    ],
)
def test_the_plan_names_the_columns_and_warns_of_what_is_lost(
    row, keys, columns, warning, model, tmp_path
):
    result = run(job(model, write_jsonl(tmp_path / "a.jsonl", [row]), keys) | {"dry_run": True})
    assert f"columns {columns}\n" in result.stdout
    assert warning in result.stdout + result.stderr


def test_the_split_keeps_a_query_together_and_limits_count_queries(model, tmp_path):
    queries = ["the fox", "a dog", "old ship", "red stone"]
    rows = [{"query": q, "passage": p, "label": p == P} for p in (P, N, M) for q in queries]
    keys = {"loss": "lambda", "validation_split_percentage": 25, "max_train_samples": 2}
    plan = run(job(model, write_jsonl(tmp_path / "a.jsonl", rows), keys) | {"dry_run": True}).stdout
    # A query's three pairs have 8, 7 and 7 tokens.
    assert "training     2 examples, 44 tokens" in plan
    assert "validation   1 example, 22 tokens" in plan

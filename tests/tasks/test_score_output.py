"""What `train score` prints beside the scores."""

import pandas as pd
import pytest

from support.outcomes import the_error
from support.runs import run
from support.scoring import predicted_scores, score_lines
from support.small_cases import sentences
from support.small_models import save_small_model
from support.tiny import write_jsonl

# More than three ranks take in one round. The first queries are adjacent, and the later ones mixed.
ROWS = [
    {"qid": i // 25 if i < 200 else 8 + i % 7, "query": "the fox", "passage": text, "score": i / 2}
    | {"meta": {"tags": ["a"]} if i % 2 else None, "doc": f"{i:04}"}
    for i, text in enumerate(list(dict.fromkeys(sentences(500)))[:420])
]


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scored")
    save_small_model(folder / "model", "bert")
    keys = {"model_name_or_path": folder / "model", "cache_dir": folder}
    keys["input_file"] = write_jsonl(folder / "pairs.jsonl", ROWS)
    return keys, predicted_scores(folder / "model", [(r["query"], r["passage"]) for r in ROWS])


def test_kept_columns_keep_their_types_and_yield_their_names(scored):
    keys, expected = scored
    lines = score_lines(keys | {"keep_columns": ["doc", "qid", "meta", "score"]}, ranks=3)
    assert lines == [
        {name: row[name] for name in ("doc", "qid", "meta")}
        | {"input_score": row["score"], "score": pytest.approx(score, abs=1e-5)}
        for row, score in zip(ROWS, expected, strict=True)
    ]


@pytest.mark.parametrize(("ranks", "as_table"), [(1, True), (3, False)])
def test_top_k_is_each_groups_best(scored, ranks, as_table, tmp_path):
    keys, expected = scored
    table = pd.DataFrame(ROWS).drop(columns="meta")
    if as_table:
        table.to_csv(tmp_path / "pairs.csv", index=False)
        keys = keys | {"input_file": tmp_path / "pairs.csv"}
    lines = score_lines(keys | {"top_k": 3, "group_column": "qid", "keep_columns": "doc"}, ranks)
    best = table.assign(score=expected).sort_values("score", ascending=False).groupby("qid").head(3)
    for qid, group in best.groupby("qid"):
        own = [line for line in lines if line["qid"] == (str(qid) if as_table else qid)]
        assert [(line["rank"], line["row"], line["doc"]) for line in own] == [
            (rank + 1, row, doc) for rank, (row, doc) in enumerate(group.doc.items())
        ]
    assert len(lines) == len(best)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"top_k": 3}, "top_k needs group_column"),
        ({"keep_columns": "url"}, "keep_columns names 'url', but there is no such column"),
        ({"top_k": 3, "group_column": "topic"}, "group_column names 'topic'"),
    ],
)
def test_a_refusal_comes_before_any_result(scored, keys, cause):
    result = run(scored[0] | keys, 2, "score", expect=2)
    assert cause in the_error(result.stderr)
    assert not result.stdout


def test_kept_columns_that_choose_the_pair_are_in_the_cache_key(scored, tmp_path):
    keys, _ = scored
    row = {"a": "the fox", "b": "a dog sees", "c": "old river"}
    keys = keys | {"input_file": write_jsonl(tmp_path / "three.jsonl", [row])}
    expected = predicted_scores(keys["model_name_or_path"], [(row[x], row["c"]) for x in "ba"])
    found = [score_lines(keys | {"keep_columns": [x]})[0]["score"] for x in "ab"]
    assert found == pytest.approx(expected, abs=1e-6)

"""How train_weights makes epochs of several sources."""

from collections import Counter

import pytest

from data.corpus_probe import load, refusal
from support.tiny import write_jsonl


@pytest.fixture
def sources(tmp_path):
    """Texts that start with their source's letter: 90 of a, and 10 of b."""
    first = write_jsonl(tmp_path / "a.jsonl", [{"text": f"a{i}"} for i in range(90)])
    second = write_jsonl(tmp_path / "b.jsonl", [{"body": f"b{i}"} for i in range(10)])
    return f"{first},{second}"


def by_source(texts):
    return Counter(text[0] for text in texts)


@pytest.mark.parametrize(("weights", "shares"), [("3,1", (75, 25)), ("0.2,0.8", (20, 80))])
def test_each_epoch_has_the_shares_and_no_example_gets_ahead(sources, weights, shares):
    found = load(sources, train_weights=weights, num_train_epochs=6)
    seen = Counter(dict.fromkeys(found["examples"], 0))
    for epoch in found["epochs"]:
        assert by_source(epoch) == dict(zip("ab", shares, strict=True))
        assert by_source(epoch[:50]).keys() == {"a", "b"}
        seen.update(epoch)
        for source in "ab":
            counts = [count for text, count in seen.items() if text[0] == source]
            assert max(counts) - min(counts) <= 1
    assert load(sources, train_weights=weights, seed=1)["epochs"][0] != found["epochs"][0]


def test_the_split_comes_before_repetition_and_is_of_every_source(sources):
    keys = {"eval_strategy": "epoch", "validation_split_percentage": 20}
    found = load(sources, train_weights="1,9", **keys)
    assert by_source(set(found["validation"])) == {"a": 18, "b": 2}
    assert by_source(found["epochs"][0]) == {"a": 8, "b": 72}
    assert not set(found["validation"]) & {text for epoch in found["epochs"] for text in epoch}
    without = load(sources, train_weights="1,0", **keys)
    assert without["validation"] == found["validation"]
    assert by_source(without["epochs"][0]) == {"a": 80}


def test_limits_keep_some_of_every_source(sources):
    keys = {"eval_strategy": "epoch", "validation_split_percentage": 20, "max_eval_samples": 10}
    found = load(sources, train_weights="1,1", max_train_samples=30, **keys)
    assert by_source(found["validation"]) == {"a": 9, "b": 1}
    assert by_source(found["examples"]) == {"a": 22, "b": 8}
    assert by_source(found["epochs"][0]) == {"a": 15, "b": 15}


def test_without_shuffling_the_sources_follow_each_other_in_order(sources):
    epochs = load(sources, train_weights="8,2", shuffle=False)["epochs"]
    assert epochs[0] == [f"a{i}" for i in range(80)] + [f"b{i % 10}" for i in range(20)]
    assert epochs[1][:11] == [f"a{i % 90}" for i in range(80, 91)]


def test_a_column_key_is_for_the_sources_that_have_it(sources, write):
    running = write("c.txt", "c" * 7)
    keys = {"train_weights": "1,1,1", "max_length": 4}
    found = load(f"{sources},{running}", text_column="body", **keys)
    assert by_source(found["examples"]) == {"a": 90, "b": 10, "c": 2}
    assert "text_column names 'bdoy'" in refusal(f"{sources},{running}", text_column="bdoy", **keys)


def test_a_share_too_small_for_one_example_is_warned_of(sources):
    [warning] = load(sources, train_weights="1000,1")["warnings"]
    assert "b.jsonl rounds to no example" in warning


@pytest.mark.parametrize(
    ("weights", "message"),
    [("1", "1 number(s), but train_file has 2"), ("0,0", "not all 0"), ("2,-1", "0 or more")],
)
def test_wrong_weights_are_refused(sources, weights, message):
    assert message in refusal(sources, train_weights=weights)


def test_the_classes_are_those_of_all_sources(tmp_path):
    def source(name, labels):
        rows = [{"query": "q", "passage": "p", "label": label} for label in labels]
        return write_jsonl(tmp_path / name, rows)

    keys = {"task": "cross_encoder", "num_labels": 3, "train_weights": "1,1"}
    first = source("a.jsonl", ["yes", "no"])
    found = load(f"{first},{source('b.jsonl', ['maybe', 'Yes'])}", **keys)
    assert found["label_names"] == ["maybe", "no", "yes"]
    assert [label for _, _, label in found["examples"]] == [2, 1, 0, 2]
    assert "the other numbers them" in refusal(f"{first},{source('b.jsonl', [0, 1])}", **keys)


def test_a_group_is_held_out_of_all_sources_and_pairs_keep_one_order(tmp_path):
    rows = [{"left": f"q{i}", "right": "p", "label": 1} for i in range(20)]
    first = write_jsonl(tmp_path / "a.jsonl", rows)
    second = write_jsonl(tmp_path / "b.jsonl", [dict(reversed(row.items())) for row in rows[::-1]])
    keys = {"task": "cross_encoder", "train_weights": "1,1"}
    assert {pair[1] for pair in load(f"{first},{second}", **keys)["examples"]} == {"p"}
    keys |= {"pair_columns": "left,right", "group_column": "left", "eval_strategy": "epoch"}
    found = load(f"{first},{second}", validation_split_percentage=10, **keys)
    held, trained = ({pair[0] for pair in found[name]} for name in ("validation", "examples"))
    assert (len(held), len(trained)) == (2, 18)


def test_a_source_that_lacks_one_named_column_keeps_the_others(tmp_path):
    first = write_jsonl(tmp_path / "a.jsonl", [{"a": "x", "b": "y", "grade": 1}])
    row = {"query": "no", "passage": "no", "a": "z", "b": "w", "label": 0}
    keys = {"task": "cross_encoder", "pair_columns": "a,b", "label_column": "grade"}
    found = load(f"{first},{write_jsonl(tmp_path / 'b.jsonl', [row])}", train_weights="1,1", **keys)
    assert found["examples"] == [["x", "y", 1], ["z", "w", 0]]

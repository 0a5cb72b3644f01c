"""Pairs get the tokens and segment ids that sentence-transformers gives its model."""

import json

import pytest
from sentence_transformers import CrossEncoder

from data.corpus_probe import examples
from support.small_models import save_small_model
from support.tiny import WORDS, write_jsonl

A, B = WORDS[:2]
TEXTS = [(f" {A}\n", f"{B} {A} "), (A, f"\t{B}\n\n"), (A, B)]


def served(folder, pairs):
    """What `predict` passes to the model, as the tokens of each segment."""
    encoder, seen = CrossEncoder(str(folder), device="cpu"), []

    def record(_module, _arguments, inputs):
        ids = inputs["input_ids"][0].tolist()
        second = int(inputs["token_type_ids"].sum()) if "token_type_ids" in inputs else 0
        seen.append([ids[: len(ids) - second], ids[len(ids) - second :]])

    encoder.model.register_forward_pre_hook(record, with_kwargs=True)
    for pair in pairs:
        encoder.predict([pair])
    return seen


def trained_and_scored(folder, **keys):
    rows = [{"query": first, "passage": second, "label": 1} for first, second in TEXTS]
    path = write_jsonl(folder / "pairs.jsonl", rows)
    for use in {"task": "cross_encoder"}, {"score": True}:
        yield [pair[:2] for pair in examples(path, model_name_or_path=folder, **use, **keys)]


def test_outer_white_space_is_kept_except_by_the_first_rules(tmp_path):
    save_small_model(tmp_path, "roberta")
    kept = served(tmp_path, TEXTS)
    stripped = served(tmp_path, [(first.strip(), second.strip()) for first, second in TEXTS])
    assert kept != stripped
    assert list(trained_and_scored(tmp_path)) == [kept] * 2
    assert list(trained_and_scored(tmp_path, rules=1)) == [stripped] * 2


@pytest.mark.parametrize("names", [None, ["input_ids", "attention_mask"]])
def test_segment_ids_are_zero_where_transformers_passes_none(tmp_path, names):
    save_small_model(tmp_path, "bert")
    with_segments = served(tmp_path, TEXTS)
    assert list(trained_and_scored(tmp_path)) == [with_segments] * 2
    config = json.loads((tmp_path / "tokenizer_config.json").read_text())
    change = (
        {"model_input_names": names} if names else {"tokenizer_class": "PreTrainedTokenizerFast"}
    )
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config | change))
    without = served(tmp_path, TEXTS)
    assert without != with_segments
    assert list(trained_and_scored(tmp_path)) == [without] * 2
    assert list(trained_and_scored(tmp_path, rules=1)) == [with_segments] * 2

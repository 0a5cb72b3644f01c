"""Prompts and responses at their edges, against the ids of `tokenizers`."""

import json

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from data.corpus_probe import load, refusal

COLUMNS = {"prompt_column": "q", "response_column": "a"}
WORDS = ["?", "<s>", "</s>", "ask", "say"]
END = WORDS.index("</s>")
MAX_LENGTH = 6


@pytest.fixture(params=[False, True], ids=["plain", "adds bos"])
def tokenizer(request, tmp_path):
    """Saved in `tmp_path`. It pads with its end token."""
    vocabulary = {word: index for index, word in enumerate(WORDS)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.add_special_tokens(["<s>", "</s>"])
    if request.param:
        tokenizer.post_processor = processors.TemplateProcessing(
            single="<s> $A", pair="<s> $A <s> $B", special_tokens=[("<s>", vocabulary["<s>"])]
        )
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    roles = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "</s>"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(roles))
    return tokenizer


def test_every_length_of_prompt_and_response(write, tmp_path, tokenizer):
    rows = [("ask " * asked, "say " * said) for asked in range(9) for said in range(9)]
    kept, first_targets, long_prompts, cut = [], [], [], 0
    for line, (prompt, response) in enumerate(rows, start=1):
        context = tokenizer.encode(prompt).ids
        ids = [*tokenizer.encode(prompt + response).ids, END]
        if response and len(context) >= MAX_LENGTH:
            long_prompts.append(line)
        elif response:
            kept.append(ids[:MAX_LENGTH])
            # Nothing comes before the first token to predict it from.
            first_targets.append(max(len(context), 1))
            cut += len(ids) > MAX_LENGTH

    path = write("a.jsonl", "\n".join(json.dumps({"q": q, "a": a}) for q, a in rows))
    corpus = load(path, model_name_or_path=tmp_path, max_length=MAX_LENGTH, **COLUMNS)
    assert corpus["examples"] == kept
    assert corpus["first_targets"] == first_targets
    assert (corpus["cut"], corpus["skipped"]) == (cut, len(rows) - len(kept))
    assert corpus["warnings"] == [
        f"{path}: {len(long_prompts)} record(s), the first on line {long_prompts[0]}, are skipped"
        f" because the prompt alone fills max_length ({MAX_LENGTH})"
    ]


def test_a_null_is_an_empty_prompt_or_response(write):
    path = write("a.jsonl", '{"q": null, "a": "yes"}\n{"q": "Why?", "a": null}\n')
    corpus = load(path, **COLUMNS)
    assert (corpus["examples"], corpus["skipped"], corpus["warnings"]) == (["yes"], 1, [])


def test_prompts_that_are_all_too_long_are_refused(write):
    message = refusal(write("a.csv", "q,a\nlong prompt,yes\n"), max_length=5, **COLUMNS)
    assert "prompt alone fills max_length" in message

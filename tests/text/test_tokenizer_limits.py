"""Huge words and oversized files, under a cap on memory and processor time."""

import json
import random
from array import array

import pytest
from tokenizers import Regex, Tokenizer, models
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

from text.cases import LLAMA_WORDS, assert_same, ids_of, probe, run_probe, write_json

WORD_BYTES = 10_000_000
# A quadratic pass over the word would take days.
CAPS = {"megabytes": 1024, "seconds": 60}

TOKENS = ["<unk>", "a", "b", "c", "▁", "Ġ", "aa", "ab", "aab", "aaaa", "bb", "ĠĠ", "▁▁"]
VOCAB = {token: i for i, token in enumerate(TOKENS)}
# Out of order, as in Llama: a merge can make room for one of a lower rank.
MERGES = [("aa", "b"), ("aa", "aa"), ("a", "a"), ("a", "ab"), ("a", "b"), ("b", "b"), ("Ġ", "Ġ")]
LLAMA3_SPLIT = pre.Sequence(
    [pre.Split(Regex(LLAMA_WORDS), "isolated"), pre.ByteLevel(False, use_regex=False)]
)


def bpe():
    return models.BPE(VOCAB, [*MERGES, ("▁", "▁")], unk_token="<unk>")


def word_piece():
    vocab = {("##" + token): i for token, i in VOCAB.items()} | {"c": 20, "<unk>": 21}
    return models.WordPiece(vocab, unk_token="<unk>", max_input_chars_per_word=2 * WORD_BYTES)


def unigram():
    # Scores that add up exactly, so that a tie breaks the same way anywhere in the word.
    return models.Unigram([(token, -1 - i / 16) for i, token in enumerate(TOKENS)], 0)


# No token holds a "c" and more, so each repeat of the unit gives the same ids.
UNIT = "c" + "".join(random.Random(0).choices("aab", k=999))
# The model, normalizer and pre-tokenizer, and what the word repeats.
HUGE_WORDS = {
    "bpe_split": (bpe, norm.NFC(), pre.ByteLevel(False), UNIT),
    "bpe_unsplit": (bpe, norm.Replace(" ", "▁"), None, UNIT),
    "bpe_spaces": (bpe, None, LLAMA3_SPLIT, " " * 1000),
    "word_piece": (word_piece, norm.BertNormalizer(), pre.BertPreTokenizer(), UNIT),
    "unigram": (unigram, None, pre.Metaspace(prepend_scheme="never"), UNIT),
}


@pytest.mark.parametrize("name", HUGE_WORDS)
def test_one_word_of_ten_megabytes(name, tmp_path):
    model, normalizer, pre_tokenizer, unit = HUGE_WORDS[name]
    tokenizer = Tokenizer(model())
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    repeats = WORD_BYTES // len(unit)
    (tmp_path / "word").write_text(unit * repeats)
    done = run_probe(tmp_path, {"files": [tmp_path / "word"]}, **CAPS)
    assert done.returncode == 0, done.stderr
    once, twice = (array("i", ids) for ids in ids_of(tokenizer, [unit, unit * 2]))
    expected = once + twice[len(once) :] * (repeats - 1)
    same = (tmp_path / "word.ids").read_bytes() == expected.tobytes()
    assert same


@pytest.mark.parametrize("seed", range(4))
def test_long_words_merge_in_the_order_of_the_reference(seed, tmp_path):
    rng = random.Random(seed)
    tokens, merges = ["a", "b"], set()
    while len(merges) < 40:
        pair = (rng.choice(tokens), rng.choice(tokens))
        if len("".join(pair)) <= 5:
            merges.add(pair)
            tokens = sorted({*tokens, "".join(pair)})
    shuffled = rng.sample(sorted(merges), len(merges))
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, shuffled))
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    texts = ["".join(rng.choices("aab", k=rng.randrange(2000))) for _ in range(20)]
    assert_same(texts, probe(tmp_path, texts=texts)["texts"], ids_of(tokenizer, texts))


def refusal(folder):
    done = run_probe(folder, {"texts": ["a\n"]}, megabytes=512, seconds=10)
    assert done.returncode == 1
    return done.stderr.decode()


def write_tokenizer(folder, **parts):
    write_json(folder, tokenizer={"model": {"vocab": {"a": 0}, "merges": []}, **parts})


@pytest.mark.parametrize(
    ("name", "mebibytes"),
    [("tokenizer.json", 256), ("tokenizer_config.json", 32), ("chat_template.jinja", 32)],
)
def test_oversized_file_is_refused_unread(name, mebibytes, tmp_path):
    write_tokenizer(tmp_path)
    with (tmp_path / name).open("wb") as file:
        file.truncate(2**32)
    assert f"{name} is over the limit of {mebibytes} MiB" in refusal(tmp_path)


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer_config.json"])
@pytest.mark.parametrize(
    ("depth", "values", "message"),
    [(64, 1, "nested more than 64"), (10**6, 1, "nested more than 64"), (1, 2 * 10**6, "values")],
)
def test_deep_or_wide_json_is_refused(name, depth, values, message, tmp_path):
    write_tokenizer(tmp_path)
    lists = "[" * depth + "0," * values + "0" + "]" * depth
    (tmp_path / name).write_text('{"x": ' + lists + "}")
    assert message in refusal(tmp_path).partition(name)[2]


def sequence(key, step, count):
    return {"type": "Sequence", key: [step] * count}


DOUBLE = {"type": "Replace", "pattern": {"String": "a"}, "content": "aa"}
BAD_PARTS = {
    "id": ({"model": {"vocab": {"a": 4_000_000}, "merges": []}}, "between 0 and 3999999"),
    "token": ({"model": {"vocab": {"a" * 16_385: 0}, "merges": []}}, "limit of 16384 bytes"),
    "added": ({"added_tokens": [{"id": 1, "content": "b" * 16_385}]}, "limit of 16384 bytes"),
    "steps": ({"normalizer": sequence("normalizers", {"type": "NFC"}, 65)}, "limit of 64 steps"),
    "replace": ({"normalizer": sequence("normalizers", DOUBLE, 64)}, "64 times as long"),
    "byte_level": (
        {"pre_tokenizer": sequence("pretokenizers", {"type": "ByteLevel"}, 64)},
        "64 times as long",
    ),
}


@pytest.mark.parametrize("name", BAD_PARTS)
def test_part_past_its_limit_is_refused(name, tmp_path):
    parts, message = BAD_PARTS[name]
    write_tokenizer(tmp_path, **parts)
    assert message in refusal(tmp_path)


def test_too_many_lines_are_refused(tmp_path):
    (tmp_path / "vocab.txt").write_text("\n" * 4_000_001)
    assert "vocab.txt is over the limit of 4000000 lines" in refusal(tmp_path)


def test_many_added_tokens_load(tmp_path):
    tokens = [{"id": i, "content": f"<{i}>"} for i in range(1, 50_000)]
    write_tokenizer(tmp_path, added_tokens=tokens)
    done = run_probe(tmp_path, {"texts": ["<49999>a"]}, **CAPS)
    assert json.loads(done.stdout)["texts"] == [[49_999, 0]]

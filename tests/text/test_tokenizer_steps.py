"""Each supported step, in a made-up tokenizer, against Python's `tokenizers`."""

import os
import random

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, models, processors
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

from text.cases import CODE_POINTS, FRAGMENTS, LLAMA_WORDS, assert_same, probe, random_texts

NORMALIZERS = {
    "bert": norm.BertNormalizer(),
    "bert_cased": norm.BertNormalizer(lowercase=False),
    "bert_unclean": norm.BertNormalizer(False, False, False, True),
    "nfc": norm.NFC(),
    "nfd": norm.NFD(),
    "nfkc": norm.NFKC(),
    "nfkd": norm.NFKD(),
    "lowercase": norm.Lowercase(),
    "strip": norm.Strip(),
    "prepend": norm.Sequence([norm.Strip(), norm.Prepend("▁")]),
    "sequence": norm.Sequence(
        [norm.Replace(".", "!?"), norm.Strip(left=False), norm.Replace(Regex(" {2,}"), "▁")]
    ),
}
PRE_TOKENIZERS = {
    "gpt2": pre.ByteLevel(add_prefix_space=False),
    "gpt2_prefix_space": pre.ByteLevel(add_prefix_space=True),
    "bert_split": pre.BertPreTokenizer(),
    "whitespace": pre.Whitespace(),
    "whitespace_split": pre.WhitespaceSplit(),
    "metaspace": pre.Metaspace(),
    "metaspace_whole": pre.Metaspace(prepend_scheme="never", split=False),
    "metaspace_first": pre.Metaspace(prepend_scheme="first"),
    "digits": pre.Digits(individual_digits=True),
    "numbers": pre.Digits(),
    "split": pre.Split(Regex(LLAMA_WORDS), "isolated"),
    "split_removed": pre.Split(" ", "removed"),
    "split_after": pre.Split(" ", "merged_with_previous"),
    "split_inverted": pre.Split(Regex(r"\p{L}*"), "removed", invert=True),
}


def byte_revealing_tokenizer(normalizer=None, pre_tokenizer=None):
    """A tokenizer whose ids show every byte and the start of every word."""
    letters = sorted(pre.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(letters)}, []))
    tokenizer.normalizer = normalizer
    show = [pre.Metaspace("|", split=False), pre.ByteLevel(False, use_regex=False)]
    tokenizer.pre_tokenizer = pre.Sequence([pre_tokenizer or pre.Metaspace(), *show])
    return tokenizer


def with_step(name):
    return byte_revealing_tokenizer(NORMALIZERS.get(name), PRE_TOKENIZERS.get(name))


def check(tokenizer, texts, folder):
    """The whole texts, and their parts between safe split points, must give the reference's ids."""
    tokenizer.save(str(folder / "tokenizer.json"))
    expected = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
    reply = probe(folder, texts=texts, cut=texts)
    assert_same(texts, reply["texts"], expected)
    assert_same(texts, [[i for part in parts for i in part] for parts in reply["cut"]], expected)


@pytest.mark.parametrize("name", [*NORMALIZERS, *PRE_TOKENIZERS])
def test_step_on_random_unicode(name, tmp_path):
    check(with_step(name), random_texts(300), tmp_path)


@pytest.mark.skipif("LOCKSTEP_SLOW" not in os.environ, reason="slow; set LOCKSTEP_SLOW=1")
@pytest.mark.parametrize(
    "name", ["bert", "nfkc", "lowercase", "gpt2", "bert_split", "whitespace", "digits"]
)
def test_step_on_every_code_point(name, tmp_path):
    tokenizer = with_step(name)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    context = {"gpt2": "a{0}1{0}.", "nfkc": "\u0345{0}\u0334"}.get(name, "a{0}.")
    for start in range(0, len(CODE_POINTS), 0x10000):
        characters = map(chr, CODE_POINTS[start : start + 0x10000])
        texts = [context.format(character) for character in characters]
        expected = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
        assert_same(texts, probe(tmp_path, texts=texts)["texts"], expected)


@pytest.mark.parametrize("name", ["bert", "nfkc", "gpt2", "bert_split", "digits"])
def test_characters_keep_the_properties_that_the_reference_knows(name, tmp_path):
    # From Unicode 9 to 17, or changed since: marks, punctuation, formats, letters, composites.
    new = "\u07fd\u0890\u08e2\u09fd\u166d\u1734\u1885\u1acf\u2e43\u32ff\ua7ce\ua7f1\U00011de0"
    texts = [f"a{c}1\u0345{c}\u0334" for c in new] + ["\U00011935\U00011930\U000105d2\u0307"]
    check(with_step(name), texts, tmp_path)


@pytest.mark.parametrize("seed", range(12))
def test_added_tokens_with_any_flags(seed, tmp_path):
    rng = random.Random(seed)
    normalizer = [None, norm.Lowercase(), norm.BertNormalizer()][seed % 3]
    tokenizer = byte_revealing_tokenizer(normalizer, pre.ByteLevel(add_prefix_space=seed % 2 == 0))
    contents = ["[x]", "[x]y", "New York", "a a", "ing", "É", "<s>", "\n\n"]
    for content in contents:
        flags = ("single_word", "lstrip", "rstrip", "normalized", "special")
        chosen = {flag: rng.random() < 0.5 for flag in flags}
        chosen["lstrip"] &= not content.isspace()  # The reference panics on these.
        tokenizer.add_tokens([AddedToken(content, **chosen)])
    fragments = [*contents, "new york", "é", "y", "_", " ", "  ", "a "] * 5 + FRAGMENTS
    check(tokenizer, [*random_texts(200, seed, fragments), "a " * 400], tmp_path)


def small_models():
    tokens = ["<unk>", "a", "b", " ", "aa", "ab", "aab", "a b", " b", "bb"]
    vocab = {token: i for i, token in enumerate(tokens)}
    merges = [("a", "a"), (" ", "b"), ("a", "b"), ("a", " b"), ("aa", "b")]
    some_bytes = vocab | {"<0xC3>": 10, "<0xA9>": 11}  # Of "é", but not all of "ü".
    rng = random.Random(0)
    pieces = {"<unk>": 0, "a": 1, "ab": 2, "@@b": 3, "@@aa": 4, "@@ ": 5, "é": 6}
    return {
        "bpe_without_unknown": models.BPE(vocab, merges),
        "bpe": models.BPE(vocab, merges, unk_token="<unk>"),
        "bpe_fused": models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=True),
        "bpe_some_bytes": models.BPE(some_bytes, merges, unk_token="<unk>", byte_fallback=True),
        "bpe_whole_words": models.BPE(vocab, merges, ignore_merges=True),
        "word_piece": models.WordPiece(
            pieces, unk_token="<unk>", continuing_subword_prefix="@@", max_input_chars_per_word=5
        ),
        "unigram": models.Unigram([(t, round(-9 * rng.random(), 15)) for t in tokens], 0),
    }


@pytest.mark.parametrize("name", small_models())
def test_model_and_its_saved_copy(name, tmp_path):
    rng = random.Random(1)
    texts = ["".join(rng.choices("aaabb éü", k=rng.randrange(12))) for _ in range(500)]
    tokenizer = Tokenizer.from_str(Tokenizer(small_models()[name]).to_str())
    check(tokenizer, texts, tmp_path)
    first = probe(tmp_path, texts=texts, save=tmp_path)
    saved = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert_same(texts, first["texts"], [saved.encode(text).ids for text in texts])
    assert probe(tmp_path, texts=texts) == first


TEMPLATE = processors.TemplateProcessing(
    "[C] $A", "[C] $B [S] $A:1 [S]:1", special_tokens=[("[C]", 256), ("[S]", 257)]
)
POST_PROCESSORS = {
    "none": None,
    "byte_level": processors.ByteLevel(),
    "bert": processors.BertProcessing(("[S]", 257), ("[C]", 256)),
    "roberta": processors.RobertaProcessing(("[S]", 257), ("[C]", 256)),
    "template": TEMPLATE,
    "sequence": processors.Sequence([processors.ByteLevel(), TEMPLATE]),
}


@pytest.mark.parametrize("name", POST_PROCESSORS)
def test_pairs_are_post_processed_and_truncated_longest_first(name, tmp_path):
    tokenizer = byte_revealing_tokenizer(pre_tokenizer=pre.WhitespaceSplit())
    tokenizer.add_special_tokens(["[C]", "[S]"])
    tokenizer.post_processor = POST_PROCESSORS[name]
    tokenizer.enable_truncation(5)  # Saved settings are ignored.
    tokenizer.enable_padding(length=40)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    tokenizer.no_padding()
    limits = (6, 9, 10, 99)
    pairs = [("abcdefg"[:a], "hijklmn"[:b], n) for a in range(8) for b in range(8) for n in limits]

    def expected(first, second, limit):
        tokenizer.no_truncation()
        whole = tokenizer.encode(first, second)
        tokenizer.enable_truncation(limit)
        cut = tokenizer.encode(first, second)
        return [cut.ids, cut.type_ids.count(0), len(cut) < len(whole)]

    reply = probe(tmp_path, pairs=pairs, texts=["abcdefgh"])
    assert_same(pairs, reply["pairs"], [expected(*pair) for pair in pairs])
    assert reply["texts"] == [tokenizer.encode("abcdefgh").ids]


def test_broken_bytes_decode_like_the_reference(tmp_path):
    probe("bytes", save=tmp_path)
    reference = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    rng = random.Random(0)
    edges = [*b"a\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xe1\xed\xf0\xf1\xf4\xf5", 256, 300]
    rows = [rng.choices(edges, k=6) for _ in range(2000)] + [list(range(256))]
    expected = reference.decode_batch(rows, skip_special_tokens=False)
    assert_same(rows, probe("bytes", decode=rows)["decode"], expected)

"""Real tokenizers, in each of their file forms, against `tokenizers` and `AutoTokenizer`."""

import json
import os
import shutil

import pytest
from tokenizers import Tokenizer

from support.hub_files import download_files
from text.cases import (
    CHAT_LOG,
    assert_auto_tokenizer_agrees,
    assert_same,
    ids_of,
    probe,
    random_texts,
    shared_pairs,
    shared_texts,
    write_json,
)

pytestmark = pytest.mark.filterwarnings("ignore:Deprecated in 0.9.0")  # From inside transformers.

SLOW = "LOCKSTEP_SLOW" in os.environ
LOCAL = ["gpt2", "gpt-neo-125m", "bert-base-uncased"]
ENCODERS = [
    pytest.param(name, marks=pytest.mark.hub)
    for name in (
        "cross-encoder/ms-marco-MiniLM-L6-v2",
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
    )
]
NEWER = [
    pytest.param(name, marks=pytest.mark.hub)
    for name in ("answerdotai/ModernBERT-base", "EleutherAI/pythia-70m")
]


@pytest.fixture
def folder(request):
    """The folder of a tokenizer among the data sets, or of one on the Hub."""
    if "/" not in request.param:
        return request.getfixturevalue("shared_data") / request.param
    files = ["config.json", "token*.json", "special_tokens_map.json", "vocab.*", "merges.txt"]
    return download_files(request.param, files)


def reference(folder):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def sample():
    texts = [*random_texts(200), "a <new> <|pad|><|startoftext|> Wort [neu] ö"]
    return {
        "texts": texts,
        "pairs": [(a, b, None) for a, b in zip(texts[:20], texts[-20:], strict=True)],
    }


def check_saved_copy(source, target, model_type):
    """With new tokens and a limit, the saved files must serve transformers and us alike."""
    target.mkdir()
    write_json(target, config={"model_type": model_type})
    changes = {"bos": "<|startoftext|>", "pad": "<|pad|>", "special": "<new>", "limit": 77}
    reply = probe(source, save=target, **changes, **sample())
    auto = assert_auto_tokenizer_agrees(target, reply=reply, **sample())
    assert "<new>" in auto.all_special_tokens
    assert ("token_type_ids" in auto("a", "b")) == (model_type in ("bert", "electra"))
    written = {path: path.read_bytes() for path in target.iterdir()}
    assert probe(target, save=target, **sample()) == reply
    assert all(path.read_bytes() == content for path, content in written.items())


@pytest.mark.parametrize("folder", LOCAL + ENCODERS + NEWER, indirect=True)
def test_ids_of_random_unicode_and_the_data_sets(folder, shared_data):
    documents = [text if SLOW else text[:10_000] for text in shared_texts(shared_data)]
    texts = random_texts(20_000 if SLOW else 1000) + documents
    # Under Unigram, the last bit of a score decides between "cc|c" and "c|cc".
    texts += ["ab" + letter * count for letter in "cvW]/" for count in range(2, 8)]
    long_texts = [CHAT_LOG * 5, CHAT_LOG.replace("\n", "\r\n"), documents[-1][:3000]]
    long_texts.append(long_texts[-1].replace("\n", ""))
    reply = probe(folder, texts=texts, cut=long_texts)
    tokenizer = reference(folder)
    assert_same(texts, reply["texts"], [ids_of(tokenizer, [text])[0] for text in texts])
    joined = [[i for part in parts for i in part] for parts in reply["cut"]]
    assert_same(long_texts, joined, ids_of(tokenizer, long_texts, add_special_tokens=False))
    assert all(len(parts) > 10 for parts in reply["cut"])


@pytest.mark.parametrize("folder", ENCODERS, indirect=True)
def test_ids_of_sentence_pairs(folder, shared_data):
    pairs = shared_pairs(shared_data)[:: 1 if SLOW else 20]
    limits = (512, 23)
    tokenizer = reference(folder)
    expected = []
    for limit in limits:
        tokenizer.enable_truncation(limit)
        expected += [[e.ids, e.type_ids.count(0)] for e in tokenizer.encode_batch_fast(pairs)]
    request = [(*pair, limit) for limit in limits for pair in pairs]
    assert_same(request, [row[:2] for row in probe(folder, pairs=request)["pairs"]], expected)


@pytest.mark.parametrize("folder", ["gpt-neo-125m", *ENCODERS, *NEWER], indirect=True)
def test_saved_copy_of_a_tokenizer_json(folder, tmp_path):
    model_type = json.loads((folder / "config.json").read_text())["model_type"]
    check_saved_copy(folder, tmp_path / "saved", model_type)


@pytest.mark.parametrize("folder", ["gpt-neo-125m", *ENCODERS[:2], *NEWER], indirect=True)
def test_settings_are_read_like_auto_tokenizer(folder):
    assert_auto_tokenizer_agrees(folder, reply=probe(folder, **sample()), **sample())


def test_bytes_tokenizer_and_its_saved_copy(tmp_path):
    text = CHAT_LOG.replace("<|endoftext|>", "")
    assert probe("bytes", texts=[text + "<|endoftext|>"])["texts"] == [[*text.encode(), 256]]
    check_saved_copy("bytes", tmp_path / "saved", "gpt2")


@pytest.mark.parametrize(
    ("name", "files"),
    [("gpt2", ["vocab.json", "merges.txt"]), ("bert-base-uncased", ["vocab.txt"])],
)
def test_vocabulary_files_give_the_ids_of_the_tokenizer_json(name, files, shared_data, tmp_path):
    for file in files:
        shutil.copy(shared_data / name / file, tmp_path)
    texts = random_texts(500) + (shared_texts(shared_data) if SLOW else [])
    expected = probe(shared_data / name, texts=texts)
    reply = probe(tmp_path, texts=texts)
    assert_same(texts, reply["texts"], expected["texts"])


def write_small_vocabularies(folder, data, model_type):
    """The start of BERT's or GPT-2's vocabulary; the latter lacks its end token."""
    if model_type in ("bert", "distilbert", "electra"):
        lines = (data / "bert-base-uncased/vocab.txt").read_bytes().split(b"\n")
        (folder / "vocab.txt").write_bytes(b"\n".join(lines[:3000] + lines[29_000:]))
        return
    vocab = json.loads((data / "gpt2/vocab.json").read_bytes())
    write_json(folder, vocab={token: i for token, i in vocab.items() if i < 1000})
    merges = (data / "gpt2/merges.txt").read_bytes().split(b"\n")
    (folder / "merges.txt").write_bytes(b"\n".join(merges[: 1 + 1000 - 256]))


MASK = {"content": "<mask>", "lstrip": True, "rstrip": False, "normalized": False}
OLD_FOLDERS = {
    "config_alone": ("gpt2", {}),
    "prefix_space_and_bos": (
        "gpt_neo",
        {"tokenizer_config": {"add_prefix_space": True, "add_bos_token": True, "max_len": 9}},
    ),
    "added_tokens": (
        "gpt2",
        {
            "added_tokens": {"[neu]": 1001, "Wort": 1000, "<s>": 1002},
            "special_tokens_map": {"bos_token": "<s>", "additional_special_tokens": ["[neu]"]},
        },
    ),
    "added_tokens_decoder": (
        "gpt2",
        {"tokenizer_config": {"added_tokens_decoder": {"1000": {**MASK, "special": True}}}},
    ),
    "roberta": ("roberta", {"special_tokens_map": {"mask_token": MASK}}),
    "uncased": ("bert", {}),
    "cased": ("electra", {"tokenizer_config": {"do_lower_case": False}}),
    "accents_kept": (
        "distilbert",
        {"tokenizer_config": {"strip_accents": False, "tokenize_chinese_chars": False}},
    ),
}


@pytest.mark.parametrize("name", OLD_FOLDERS)
def test_vocabulary_files_with_their_settings(name, shared_data, tmp_path):
    model_type, files = OLD_FOLDERS[name]
    write_small_vocabularies(tmp_path, shared_data, model_type)
    write_json(tmp_path, config={"model_type": model_type}, **files)
    assert_auto_tokenizer_agrees(tmp_path, reply=probe(tmp_path, **sample()), **sample())
    check_saved_copy(tmp_path, tmp_path / "saved", model_type)

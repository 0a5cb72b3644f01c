"""Newer families' tokenizers against `tokenizers` and `AutoTokenizer`: small ones with the steps
of each variant, trained here, and a real one."""

import functools
import json
import random
import re
from itertools import pairwise

import pytest
from tokenizers import Tokenizer, decoders
from tokenizers import normalizers as norm
from transformers import AutoTokenizer

from data.corpus_probe import load
from support.hub_files import download_files
from text.cases import (
    FRAGMENTS,
    assert_auto_tokenizer_agrees,
    assert_same,
    ids_of,
    probe,
    random_texts,
    write_json,
)
from text.styles import PROSE, camembert, gemma, llama3, phi3, qwen, sentencepiece_style

pytestmark = pytest.mark.filterwarnings("ignore:Deprecated in 0.9.0")  # From inside transformers.

CHAT_TEMPLATE = "{% for m in messages %}«{{ m.role }}» {{ m.content + eos_token }}\n{% endfor %}"
MORE_FRAGMENTS = ["<|im_end|>", "<|begin_of_text|>", "<0x41>", "'S", "'ſ", "12345", "½٣Ⅷ", "   "]
TEXTS = random_texts(300, 1, [*FRAGMENTS, *MORE_FRAGMENTS, *PROSE.split(" ")[:40]])

LLAMA = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True}
NAMES = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
QWEN = {"tokenizer_class": "Qwen2Tokenizer", "eos_token": "<|im_end|>", "unk_token": None}
# The tokenizer, the model's type, and tokenizer_config.json.
VARIANTS = {
    "llama2": (sentencepiece_style, "llama", LLAMA),
    "llama2_legacy": (lambda: sentencepiece_style("always"), "llama", {**LLAMA, "legacy": True}),
    "mistral": (lambda: sentencepiece_style("first"), "mistral", {**LLAMA, **NAMES}),
    "across_words": (lambda: sentencepiece_style("first", True), "llama", LLAMA),
    "llama3": (
        llama3,
        "llama",
        {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "bos_token": "<|begin_of_text|>",
            "eos_token": "<|end_of_text|>",
        },
    ),
    "qwen2": (qwen, "qwen2", QWEN),
    "qwen3": (qwen, "qwen3", QWEN),
    "gemma": (gemma, "gemma3_text", {"tokenizer_class": "GemmaTokenizer"}),
    "phi3": (phi3, "phi3", {"tokenizer_class": "LlamaTokenizer", "legacy": False, **NAMES}),
    "camembert": (camembert, "camembert", {}),
}


@functools.cache
def variant(name):
    return Tokenizer.from_str(VARIANTS[name][0]().to_str())


def write_variant(name, folder):
    _, model_type, config = VARIANTS[name]
    variant(name).save(str(folder / "tokenizer.json"))
    write_json(folder, config={"model_type": model_type}, tokenizer_config=config)
    return variant(name)


def sample(texts):
    return {
        "texts": texts,
        "pairs": [(a, b, None) for a, b in pairwise(texts[:10])],
    }


def check_against_tokenizers(folder, tokenizer, texts):
    """Ids, whole and in chunks, and the text of those ids and of random ones."""
    rng = random.Random(0)
    size = tokenizer.get_vocab_size()
    ids = ids_of(tokenizer, texts)
    rows = ids + [rng.choices(range(rng.choice([300, size + 2])), k=6) for _ in range(300)]
    reply = probe(folder, texts=texts, cut=texts[:300], decode=rows)
    assert_same(texts, reply["texts"], ids)
    joined = [[i for part in parts for i in part] for parts in reply["cut"]]
    assert_same(texts[:300], joined, ids_of(tokenizer, texts[:300], add_special_tokens=False))
    assert_same(rows, reply["decode"], tokenizer.decode_batch(rows, skip_special_tokens=False))
    plain = probe(folder, decode=ids[:100], skip_special=True)["decode"]
    assert_same(ids[:100], plain, tokenizer.decode_batch(ids[:100]))


def check_saved_copy(source, target, texts):
    target.mkdir()
    (target / "config.json").write_bytes((source / "config.json").read_bytes())
    request = sample([*texts, "a<|pad|> b <|pad|>"])
    reply = probe(source, save=target, pad="<|pad|>", **request)
    assert probe(target, **request) == reply
    saved = Tokenizer.from_file(str(target / "tokenizer.json"))
    assert_same(request["texts"], reply["texts"], ids_of(saved, request["texts"]))
    return assert_auto_tokenizer_agrees(target, reply=reply, **request)


@pytest.mark.parametrize("name", VARIANTS)
def test_ids_text_and_saved_copy(name, tmp_path):
    check_against_tokenizers(tmp_path, write_variant(name, tmp_path), [PROSE[:2000], *TEXTS])
    texts = TEXTS
    if name == "llama2":  # AutoTokenizer departs from tokenizer.json; see docs/tokenizers.md.
        texts = [t for t in TEXTS if not t.startswith((" ", "▁")) and "<" not in t]
    assert_auto_tokenizer_agrees(tmp_path, reply=probe(tmp_path, **sample(texts)), **sample(texts))
    check_saved_copy(tmp_path, tmp_path / "saved", TEXTS)


@pytest.mark.parametrize("name", ["llama2", "llama2_legacy", "mistral", "llama3", "qwen2", "gemma"])
def test_text_round_trips_through_chunked_encoding(name, tmp_path):
    write_variant(name, tmp_path)
    # Free of what a tokenizer changes on purpose: NFC, "▁", and spaces around added tokens.
    texts = ["a" + norm.NFC().normalize_str(t).replace("▁", "").replace("<", "") for t in TEXTS]
    texts = [PROSE[:2000].replace("▁", "").replace("<", ""), *map(norm.NFC().normalize_str, texts)]
    cut = probe(tmp_path, cut=texts)["cut"]
    assert len(cut[0]) > 200
    joined = [[i for part in parts for i in part] for parts in cut]
    assert_same(texts, probe(tmp_path, decode=joined)["decode"], texts)


@pytest.mark.parametrize(
    ("model_type", "config"),
    [
        ("qwen2", {"tokenizer_class": "GPT2Tokenizer"}),
        ("qwen2", {"add_prefix_space": True, "add_bos_token": True, "bos_token": "<s>"}),
        ("qwen3", QWEN),
    ],
)
def test_qwen_from_vocab_and_merges(model_type, config, tmp_path):
    variant("qwen2").model.save(str(tmp_path))
    write_json(tmp_path, config={"model_type": model_type}, tokenizer_config=config)
    assert_auto_tokenizer_agrees(tmp_path, reply=probe(tmp_path, **sample(TEXTS)), **sample(TEXTS))
    check_saved_copy(tmp_path, tmp_path / "saved", TEXTS)


@pytest.mark.parametrize("place", ["config", "file", "folder"])
def test_chat_template_is_saved(place, tmp_path):
    write_variant("qwen3", tmp_path)
    inline = CHAT_TEMPLATE if place == "config" else "replaced by the file"
    write_json(tmp_path, tokenizer_config={**QWEN, "chat_template": inline})
    if place != "config":
        (tmp_path / "chat_template.jinja").write_text(CHAT_TEMPLATE)
    if place == "folder":
        (tmp_path / "additional_chat_templates").mkdir()
        (tmp_path / "additional_chat_templates/tool_use.jinja").write_text("tools")
    saved = check_saved_copy(tmp_path, tmp_path / "saved", TEXTS[:10])
    assert saved.chat_template == AutoTokenizer.from_pretrained(tmp_path).chat_template
    chat = [{"role": "user", "content": "Hi"}]
    assert saved.apply_chat_template(chat, tokenize=False) == "«user» Hi<|im_end|>\n"


@pytest.mark.parametrize(
    "decoder",
    [decoders.Metaspace(), decoders.Metaspace(prepend_scheme="never"), decoders.Strip("e", 0, 1)],
)
def test_other_decoders(decoder, tmp_path):
    tokenizer = Tokenizer.from_str(variant("mistral").to_str())
    tokenizer.decoder = decoder
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    rows = ids_of(tokenizer, PROSE.splitlines(), add_special_tokens=False)
    expected = tokenizer.decode_batch(rows, skip_special_tokens=False)
    assert_same(rows, probe(tmp_path, decode=rows)["decode"], expected)


@pytest.mark.parametrize("name", ["llama2", "mistral"])
def test_a_text_file_tokenized_in_parallel_has_the_ids_of_one_pass(name, tmp_path):
    tokenizer = write_variant(name, tmp_path)
    text = PROSE * (1_500_000 // len(PROSE))
    (tmp_path / "long.txt").write_bytes(text.replace("\r", "").encode())
    corpus = load(tmp_path / "long.txt", model_name_or_path=tmp_path, threads=2, block_size=2**20)
    assert {block[0] for block in corpus["examples"]} == {tokenizer.token_to_id("<s>")}
    ids = [token for block in corpus["examples"] for token in block[1:]]
    assert ids == tokenizer.encode(text.replace("\r", ""), add_special_tokens=False).ids


@pytest.mark.hub
def test_smollm2(shared_data, tmp_path):
    files = ["config.json", "token*.json", "special_tokens_map.json"]
    folder = download_files("HuggingFaceTB/SmolLM2-135M-Instruct", files)
    rows = map(json.loads, (shared_data / "gsm8k/test.jsonl").read_bytes().splitlines())
    gsm8k = [text for row in rows for text in row.values()]
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    check_against_tokenizers(folder, tokenizer, TEXTS)
    assert_same(gsm8k, probe(folder, texts=gsm8k)["texts"], ids_of(tokenizer, gsm8k))
    # AutoTokenizer drops the Digits step, which shows in white space before a number.
    request = sample([text for text in gsm8k[:400] if not re.search(r"\s\s\d", text)])
    auto = assert_auto_tokenizer_agrees(folder, reply=probe(folder, **request), **request)
    saved = check_saved_copy(folder, tmp_path / "saved", ["a field.  50 deer", *TEXTS])
    assert saved.chat_template == auto.chat_template

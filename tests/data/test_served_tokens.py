"""What is trained is what is served: the examples against AutoTokenizer on the saved folder."""

import functools
import json
import random
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from tokenizers import AddedToken, Tokenizer, processors
from transformers import AutoTokenizer

from support.programs import BUILD
from text import styles
from text.cases import assert_same, write_json

pytestmark = pytest.mark.filterwarnings("ignore:Deprecated in 0.9.0")  # From inside transformers.


def with_stripping_token(tokenizer):
    tokenizer.add_special_tokens([AddedToken("<|user|>", lstrip=True, rstrip=True)])
    return tokenizer


GENERIC = {"tokenizer_class": "PreTrainedTokenizerFast"}
LLAMA = {"tokenizer_class": "LlamaTokenizer"}
LLAMA3 = {**GENERIC, "bos_token": "<|begin_of_text|>", "eos_token": "<|end_of_text|>"}
# The tokenizer, the model's type, and tokenizer_config.json.
STYLES = {
    "gpt2": (styles.gpt2, "gpt2", {}),
    "gpt2_for_qwen2": (styles.gpt2, "qwen2", {"tokenizer_class": "GPT2Tokenizer"}),
    "qwen2": (lambda: with_stripping_token(styles.qwen()), "qwen2", {}),
    "llama3": (styles.llama3, "llama", LLAMA3),
    "unnamed_bos": (styles.llama3, "llama", {**LLAMA3, "bos_token": None}),
    "metaspace": (lambda: styles.sentencepiece_style("first"), "mistral", LLAMA),
    "prepend": (styles.sentencepiece_style, "llama", LLAMA),
    "adds_eos": (styles.llama_with_eos, "llama", LLAMA),
    "unigram": (styles.xlm_roberta, "xlm-roberta", {}),
    "word_piece": (styles.bert, "bert", {"eos_token": "[SEP]"}),
    "generic_word_piece": (styles.bert, "bert", {**GENERIC, "eos_token": "[SEP]"}),
}
CLS_STYLES = ("unigram", "word_piece", "generic_word_piece")
JOB_TOKENS = {
    "own_tokens": {},
    "new_tokens": {
        "bos_token": "<|start|>",
        "eos_token": "<|stop|>",
        "pad_token": "<|pad|>",
        "additional_special_tokens": "<|user|>",
    },
    "bos_is_eos": {"bos_token": "<|stop|>", "eos_token": "<|stop|>", "pad_token": "!"},
}
FRAGMENTS = [
    *styles.PROSE.split()[:60],
    *[" ", " ", "  ", "\n", "\n\n", "\t", "\xa0"] * 4,
    *["'s", "ing", "12345", "!", "Grüße", "Gru\u0308ße", "中文", "😀", "ﬁ", "<|user|>", "<|pad|>"],
]
PROMPT_COLUMNS = {"prompt_column": "q", "response_column": "a"}
MAX_LENGTH = 24


@functools.cache
def style_json(style):
    return STYLES[style][0]().to_str()


@dataclass
class Job:
    """A tokenizer's folder, and the keys that change it."""

    folder: Path
    style: str
    tokens: dict

    def __post_init__(self):
        _, self.model_type, config = STYLES[self.style]
        self.saved = self.folder / "saved"
        self.saved.mkdir()
        (self.folder / "tokenizer.json").write_text(style_json(self.style))
        write_json(self.folder, config={"model_type": self.model_type}, tokenizer_config=config)
        write_json(self.saved, config={"model_type": self.model_type})

    def run(self, data, rules=2, prompts=(), **keys):
        """`data` is running text, or a list of records."""
        path = self.folder / ("data.txt" if isinstance(data, str) else "data.jsonl")
        path.write_text(data if isinstance(data, str) else "\n".join(map(json.dumps, data)))
        keys |= {"model_name_or_path": self.folder, "train_file": path, "output_dir": self.saved}
        keys |= {"eval_strategy": "no", "cache_dir": self.folder / "cache", **self.tokens}
        request = {
            "flags": [f"--{key}={value}" for key, value in keys.items()],
            "model_type": self.model_type,
            "rules": rules,
            "prompts": prompts,
        }
        command = [BUILD / "examples_probe"]
        return subprocess.run(command, input=json.dumps(request), capture_output=True, text=True)

    def load(self, data, **keys):
        done = self.run(data, **keys)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])


class Served:
    """What transformers gives with a saved folder."""

    def __init__(self, folder):
        self.auto = AutoTokenizer.from_pretrained(folder)
        encoding = self.auto("a", return_special_tokens_mask=True)
        start = encoding.input_ids[: encoding.special_tokens_mask.index(0)]
        self.start, self.start_text = start, "".join(self.auto.convert_ids_to_tokens(start))
        # A post-processor may trim the offsets.
        self.untrimmed = Tokenizer.from_str(self.auto.backend_tokenizer.to_str())
        self.untrimmed.post_processor = processors.Sequence([])

    def bare(self, text):
        return self.auto(text, add_special_tokens=False).input_ids

    def added_start(self, text):
        return [] if text.lstrip().startswith(self.start_text) else self.start

    def record(self, text):
        """AutoTokenizer's ids and EOS, less the special tokens that the text has itself."""
        bare = self.bare(text)
        end = self.auto(text).input_ids[len(self.start) + len(bare) :]
        if self.auto.eos_token_id not in end:
            end.append(self.auto.eos_token_id)
        for index, token in reversed(list(enumerate(self.auto.convert_ids_to_tokens(end)))):
            if text.rstrip().endswith(token):
                end = end[index + 1 :]
                break
        return self.added_start(text) + bare + end

    def first_target(self, prompt, response):
        """The first token that reaches into the response."""
        joined = self.untrimmed.encode(prompt + response)
        index = sum(end <= len(prompt) for _, end in joined.offsets)
        # An unknown token across the boundary is the prompt's, if the prompt alone has it too.
        unknown = [self.untrimmed.token_to_id("[UNK]") or self.auto.unk_token_id]
        if self.bare(prompt)[index:] == unknown == joined.ids[index : index + 1]:
            index += 1
        return max(1, len(self.added_start(prompt + response)) + index)


@pytest.fixture(params=[(s, t) for s in STYLES for t in JOB_TOKENS], ids="-".join)
def job(request, tmp_path):
    style, name = request.param
    tokens = dict(JOB_TOKENS[name])
    if style in CLS_STYLES:
        tokens.pop("bos_token", None)
    return Job(tmp_path, style, tokens)


@pytest.fixture
def served(job):
    job.load([{"text": "a"}])
    return Served(job.saved)


def random_texts(served, count):
    """Some hold their own BOS or EOS, and some have whitespace outside those."""
    rng = random.Random(0)
    bos, eos = served.start_text, served.auto.eos_token
    fragments = [*FRAGMENTS, *sorted(served.auto.all_special_tokens)]

    def text():
        middle = "".join(rng.choices(fragments, k=rng.randrange(8)))
        start = rng.choice(["", "", "", " ", bos, " " + bos])
        return f"{start}{middle}a{middle[::-1][:3]}" + rng.choice(["", "", "\n", eos, eos + "\n"])

    return [text() for _ in range(count)]


def test_texts_and_prompts_for_generation(job, served):
    texts = random_texts(served, 80)
    reply = job.load([{"text": t} for t in texts], max_length=MAX_LENGTH, prompts=texts)
    assert_same(texts, reply["ids"], [served.record(text)[:MAX_LENGTH] for text in texts])
    assert_same(texts, reply["prompts"], [served.added_start(t) + served.bare(t) for t in texts])
    raw = Tokenizer.from_file(str(job.saved / "tokenizer.json"))
    assert_same(texts, [raw.encode(text).ids for text in texts], served.auto(texts).input_ids)
    for role in job.tokens.keys() - {"additional_special_tokens"}:
        assert getattr(served.auto, role) == job.tokens[role]
    if "bos_token" in job.tokens:
        assert served.start == [served.auto.bos_token_id]
    if job.style == "adds_eos":
        assert served.auto("a").input_ids == served.record("a")


def test_prompts_and_responses_are_tokenized_joined(job, served):
    rng = random.Random(1)
    rows = [("Why?\n\n", "So."), ("Answer: ", "the text"), ("<|us", "er|> the"), ("", " the")]
    for text in random_texts(served, 150):
        cut = rng.randrange(len(text.rstrip()))
        # Offsets do not say which text a composed character came from.
        if text[cut] != "\u0308":
            rows.append((text[:cut], text[cut:]))
    reply = job.load([{"q": q, "a": a} for q, a in rows], max_length=MAX_LENGTH, **PROMPT_COLUMNS)
    expected = {
        row: (served.record("".join(row))[:MAX_LENGTH], served.first_target(*row)) for row in rows
    }
    kept = [row for row in rows if expected[row][1] < len(expected[row][0])]
    ours = list(zip(reply["ids"], reply["first_targets"], strict=True))
    assert_same(kept, ours, [expected[row] for row in kept])


def blocks_of(ids, size, start=()):
    step = size - len(start)
    blocks = [[*start, *ids[at : at + step]] for at in range(0, len(ids), step)]
    return [block for block in blocks if len(block) > 1]


def test_packed_records_have_their_own_special_tokens(job, served):
    texts = random_texts(served, 30)
    stream = [token for text in texts for token in served.record(text)]
    assert job.load([{"text": t} for t in texts], block_size=16)["ids"] == blocks_of(stream, 16)


def test_every_block_of_running_text_starts_like_a_prompt(job, served):
    text = "a" + "".join(random.Random(2).choices(FRAGMENTS, k=300))
    assert job.load(text, block_size=16)["ids"] == blocks_of(served.bare(text), 16, served.start)
    marked = served.start_text + text
    rest = served.bare(marked)[len(served.start) :]
    assert job.load(marked, block_size=16)["ids"] == blocks_of(rest, 16, served.start)


def test_pairs_and_their_segments(job, served):
    texts = random_texts(served, 60)
    pairs = list(zip(texts[::2], texts[1::2], strict=True))
    rows = [{"text1": first, "text2": second, "label": 1} for first, second in pairs]
    reply = job.load(rows, task="cross_encoder", max_length=MAX_LENGTH)
    theirs = served.auto(texts[::2], texts[1::2], truncation=True, max_length=MAX_LENGTH)
    assert_same(pairs, reply["ids"], theirs.input_ids)
    types = theirs.get("token_type_ids") or [[0] * len(ids) for ids in theirs.input_ids]
    assert_same(pairs, reply["second_type_starts"], [row.count(0) for row in types])


def test_a_character_composed_across_the_boundary_is_trained(tmp_path):
    job = Job(tmp_path, "gpt2_for_qwen2", {})
    reply = job.load([{"q": "1 2e", "a": "\u0301"}], **PROMPT_COLUMNS)
    served = Served(job.saved)
    assert reply["ids"] == [served.record("1 2é")]
    assert reply["first_targets"] == [len(served.bare("1 2"))]


@pytest.mark.parametrize("style", ["gpt2", "llama3"])
def test_an_empty_prompt_for_generation_is_bos(style, tmp_path):
    job = Job(tmp_path, style, {})
    reply = job.load([{"text": "a"}], prompts=[""])
    assert reply["prompts"] == [[Served(job.saved).auto.bos_token_id]]


def test_a_tokenizer_that_qwen2_cannot_serve_is_reported(tmp_path):
    job = Job(tmp_path, "metaspace", {})
    job.model_type = "qwen2"
    done = job.run([{"text": "the text"}])
    assert done.returncode == 0
    assert "PreTrainedTokenizerFast.from_pretrained" in done.stdout + done.stderr


@pytest.mark.parametrize("style", CLS_STYLES)
def test_a_bos_token_that_the_saved_tokenizer_would_not_add_is_refused(style, tmp_path):
    done = Job(tmp_path, style, {"bos_token": "<|start|>"}).run([{"text": "a"}])
    assert done.returncode == 2 and "bos_token: this tokenizer starts every text" in done.stderr


@pytest.mark.parametrize("name", ["own_tokens", "new_tokens"])
@pytest.mark.parametrize("style", ["gpt2", "unnamed_bos", "metaspace", "adds_eos", "word_piece"])
def test_the_first_rules_keep_their_tokens(style, name, tmp_path):
    job = Job(tmp_path, style, JOB_TOKENS[name])
    rows = [{"q": "<s>Answer: ", "a": "the text</s>"}, {"q": "", "a": "Yes"}]
    # The store of the newer rules must not be taken for theirs.
    job.run(rows, **PROMPT_COLUMNS)
    reply = job.load(rows, rules=1, **PROMPT_COLUMNS)
    served = Served(job.saved)
    has_bos = name == "new_tokens" or style in ("metaspace", "adds_eos")
    contexts = [[served.auto.bos_token_id] * has_bos + served.bare(row["q"]) for row in rows]
    responses = [[*served.bare(row["a"]), served.auto.eos_token_id] for row in rows]
    assert reply["ids"] == [a + b for a, b in zip(contexts, responses, strict=True)]
    assert reply["first_targets"] == [max(1, len(context)) for context in contexts]

    text = styles.PROSE[:300]
    assert job.load(text, rules=1, block_size=16)["ids"] == blocks_of(served.bare(text), 16)

    pair = [{"text1": "the text", "text2": "Yes", "label": 1}]
    reply = job.load(pair, rules=1, task="cross_encoder")
    assert reply["ids"] == [Tokenizer.from_str(style_json(style)).encode("the text", "Yes").ids]

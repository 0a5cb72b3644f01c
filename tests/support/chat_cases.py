"""Small chat models and their data."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tokenizers
import transformers

from support.chats import CHATS, SPECIAL_TOKENS
from support.runs import Keys, run
from support.small_cases import ROWS, plain_keys, sentences
from support.small_models import save_small_model
from support.tiny import write_jsonl

NOT_TRAINED = -100
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{{ '\\n' }}"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
Row = dict[str, Any]


def markers_of(sources: Iterable[str]) -> list[str]:
    """What the templates' own tokenizers would hold as special tokens, roughly."""
    found = re.findall(r"<[^<>\s'\"{}]{1,40}>", "\n".join(sources))
    return sorted({text for text in found if re.search("[|\uff5c]|_of_|_OF_", text)})


def chat_tokenizer(sources: Iterable[str] = (CHATML,), *, marked: bool = True) -> Any:
    """Byte-level BPE with a few merges, some of which span the end of a prompt."""
    sources = list(sources)
    core = tokenizers.Tokenizer(tokenizers.models.BPE())
    steps = tokenizers.pre_tokenizers
    # Line breaks stay together whatever follows them, as for Llama 3 and Qwen.
    pieces = tokenizers.Regex(r"\s*[\r\n]+| ?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+|\s+")
    core.pre_tokenizer = steps.Sequence(
        [steps.Split(pieces, "isolated"), steps.ByteLevel(add_prefix_space=False, use_regex=False)]
    )
    core.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=330,
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    core.train_from_iterator([*sentences(), *["assistant user\n\n\n"] * 50, str(CHATS)], trainer)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, **SPECIAL_TOKENS)
    if marked:
        tokenizer.add_tokens(markers_of(sources), special_tokens=True)
        tokenizer.chat_template = sources[0]
    return tokenizer


def turn(role: str, content: str) -> Row:
    return {"role": role, "content": content}


def chat_rows() -> list[Row]:
    """One to three exchanges each."""
    texts = iter(sentences(6 * ROWS, most_words=4))
    roles = ["user", "assistant"]
    return [
        {"messages": [turn(role, next(texts)) for role in roles * (1 + i % 3)]} for i in range(ROWS)
    ]


def preference_rows(*, as_messages: bool = False) -> list[Row]:
    roles = {"prompt": "user", "chosen": "assistant", "rejected": "assistant"}
    texts = iter(sentences(3 * ROWS, most_words=5))
    return [
        {
            name: [turn(role, next(texts))] if as_messages else " " + next(texts)
            for name, role in roles.items()
        }
        for _ in range(ROWS)
    ]


def chat_job(folder: Path, rows: list[Row], tokenizer: Any = None) -> dict[str, Any]:
    tokenizer = chat_tokenizer() if tokenizer is None else tokenizer
    save_small_model(folder / "model", "llama", tokenizer=tokenizer, max_position_embeddings=2048)
    return plain_keys(folder / "model", write_jsonl(folder / "train.jsonl", rows))


def preview(keys: Keys) -> list[Row]:
    lines = run({**keys, "as_json": True}, command="preview").stdout.splitlines()
    return [json.loads(line) for line in lines]


def shown(keys: Keys, tokenizer: Any) -> list[tuple[str, str]]:
    """Each previewed sequence's text, and the part of it that is trained."""
    return [
        (
            tokenizer.decode(row["input_ids"]),
            tokenizer.decode([label for label in row["labels"] if label != NOT_TRAINED]),
        )
        for row in preview(keys)
    ]

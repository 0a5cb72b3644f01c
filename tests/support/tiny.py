"""Small jobs of both tasks, on made-up text, that need neither a download nor PyTorch."""

import json
import random
from pathlib import Path

VOCABULARY = (
    "the a red blue small old fox dog ship river stone sees finds follows leaves near under "
    "and then today never"
)
WORDS = VOCABULARY.split()


def sentence(draw: random.Random, most_words: int = 9) -> str:
    return " ".join(draw.choices(WORDS, k=draw.randint(2, most_words)))


def write_jsonl(path: Path, rows: list[dict[str, object]]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def text_rows(count: int, seed: int) -> list[dict[str, object]]:
    draw = random.Random(seed)
    return [{"text": sentence(draw)} for _ in range(count)]


def pair_rows(count: int, seed: int) -> list[dict[str, object]]:
    """The label is the share of words that the two texts have in common."""
    draw = random.Random(seed)
    rows: list[dict[str, object]] = []
    for _ in range(count):
        a, b = sentence(draw), sentence(draw)
        left, right = set(a.split()), set(b.split())
        rows.append({"a": a, "b": b, "label": len(left & right) / len(left | right)})
    return rows


def write_wordpiece(folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    (folder / "vocab.txt").write_text("\n".join(tokens) + "\n")
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "BertTokenizer"}')
    return folder


def tiny_job(task: str, folder: Path, rows: int = 48, held_out: int = 10) -> dict[str, object]:
    """A two-layer model from scratch on ragged examples, with dropout on. Writes its files."""
    make_rows = text_rows if task == "causal_lm" else pair_rows
    keys: dict[str, object] = {
        "task": task,
        "train_file": write_jsonl(folder / "train.jsonl", make_rows(rows, 1)),
        "validation_file": write_jsonl(folder / "validation.jsonl", make_rows(held_out, 2)),
        "global_batch_size": 8,
        "learning_rate": 1e-3,
        "weight_decay": 0.1,
        "dropout": 0.1,
    }
    if task == "causal_lm":
        shape = "n_layer=2,n_embd=32,n_head=2,n_positions=96"
        return keys | {"model_type": "gpt2", "config_overrides": shape, "tokenizer_name": "bytes"}
    shape = "num_hidden_layers=2,hidden_size=32,num_attention_heads=2,intermediate_size=64"
    return keys | {
        "model_type": "bert",
        "config_overrides": shape + ",max_position_embeddings=32,initializer_range=0.2",
        "tokenizer_name": write_wordpiece(folder / "tokenizer"),
        "pair_columns": ["a", "b"],
        "label_column": "label",
    }


def tiny_llama_job(family: str, folder: Path) -> dict[str, object]:
    """With grouped-query attention, and a sliding window if the family has one."""
    shape = "num_hidden_layers=2,hidden_size=32,num_attention_heads=4,num_key_value_heads=2"
    shape += ",intermediate_size=48,max_position_embeddings=96"
    windows = ",use_sliding_window=true,sliding_window=8,max_window_layers=1"
    shape += {"mistral": ",sliding_window=8", "qwen2": windows, "qwen3": ",head_dim=16"}.get(
        family, ""
    )
    return tiny_job("causal_lm", folder) | {"model_type": family, "config_overrides": shape}


def starting_from(job: dict[str, object], model: Path) -> dict[str, object]:
    """The same job on a saved model instead of from scratch."""
    from_scratch = dict.fromkeys(["model_type", "config_overrides", "tokenizer_name"])
    return job | from_scratch | {"model_name_or_path": model}

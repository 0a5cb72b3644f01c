"""The three jobs by which a GPU step is judged, for Lockstep and for Trainer. Nothing downloads.

Both sides start from the same weights and take the same made-up examples in the same order.
"""

import itertools
import json
import random
import string
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
import transformers

SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "<|endoftext|>"]
PAD, CLS, SEP, END = 0, 2, 3, 5
# Each is one token, and their ids follow the special tokens'.
WORDS = ["".join(letters) for letters in itertools.product(string.ascii_lowercase, repeat=3)]
WORD_IDS = range(len(SPECIAL_TOKENS), len(SPECIAL_TOKENS) + len(WORDS))
MODEL = "model"


@dataclass(frozen=True)
class StepJob:
    title: str
    config: dict[str, Any]
    batch_size: int
    block_size: int | None  # None for a cross-encoder, whose pairs are ragged.
    bf16: bool
    stored_dtype: torch.dtype = torch.float32
    more_keys: dict[str, Any] = field(default_factory=dict)  # Both sides must know them.

    def with_keys(self, **keys: Any) -> "StepJob":
        return replace(self, more_keys=self.more_keys | keys)

    def with_config(self, **values: Any) -> "StepJob":
        return replace(self, config=self.config | values)

    def auto_class(self) -> Any:
        if self.block_size:
            return transformers.AutoModelForCausalLM
        return transformers.AutoModelForSequenceClassification

    def model_config(self) -> Any:
        return transformers.AutoConfig.for_model(**self.config)


JOBS = {
    "qwen": StepJob(
        "Qwen2.5-0.5B, 8×1024, bf16",
        {
            "model_type": "qwen2",
            "vocab_size": 151936,
            "num_hidden_layers": 24,
            "hidden_size": 896,
            "intermediate_size": 4864,
            "num_attention_heads": 14,
            "num_key_value_heads": 2,
            "tie_word_embeddings": True,
            "eos_token_id": END,
        },
        batch_size=8,
        block_size=1024,
        bf16=True,
        stored_dtype=torch.bfloat16,
    ),
    "gpt2": StepJob(
        "GPT-2 124M, 8×1024, bf16, dropout on",
        {"model_type": "gpt2", "bos_token_id": END, "eos_token_id": END},
        batch_size=8,
        block_size=1024,
        bf16=True,
    ),
    "minilm": StepJob(
        "MiniLM-L6, 64 pairs, fp32, dropout on",
        {
            "model_type": "bert",
            "num_hidden_layers": 6,
            "hidden_size": 384,
            "intermediate_size": 1536,
            "num_attention_heads": 12,
            "num_labels": 1,
        },
        batch_size=64,
        block_size=None,
        bf16=False,
    ),
}


def make_texts(job: StepJob, steps: int) -> list[list[list[int]]]:
    """Each example's one or two texts, as token ids. Pairs are about as long as STS-B's."""
    draw = random.Random(0)

    def text(length: int) -> list[int]:
        return draw.choices(WORD_IDS, k=length)

    def example() -> list[list[int]]:
        if job.block_size:
            return [text(job.block_size)]
        return [text(round(draw.triangular(4, 32, 6))) for _ in range(2)]

    return [example() for _ in range(steps * job.batch_size)]


def label_of(pair: list[list[int]]) -> float:
    return pair[0][0] / WORD_IDS.stop


def make_examples(job: StepJob, steps: int) -> list[dict[str, Any]]:
    """As a tokenizer would give them to Trainer."""
    texts = make_texts(job, steps)
    if job.block_size:
        return [{"input_ids": ids, "labels": ids} for (ids,) in texts]
    return [
        {
            "input_ids": [CLS, *a, SEP, *b, SEP],
            "token_type_ids": [0] * (len(a) + 2) + [1] * (len(b) + 1),
            "labels": label_of([a, b]),
        }
        for a, b in texts
    ]


def step_lengths(job: StepJob, steps: int) -> list[list[int]]:
    """The lengths of each step's examples, without padding."""
    lengths = [len(example["input_ids"]) for example in make_examples(job, steps)]
    return [lengths[i : i + job.batch_size] for i in range(0, len(lengths), job.batch_size)]


def write_weights(job: StepJob, file: Path, zeros: bool) -> None:
    """A tensor at a time. Zeros are a hole in the file, which takes no time and no disk."""
    with torch.device("meta"):
        model = job.auto_class().from_config(job.model_config())
    shapes = {name: weight.shape for name, weight in model.named_parameters()}
    header, size = {"__metadata__": {"format": "pt"}}, 0
    dtype = {torch.float32: "F32", torch.bfloat16: "BF16"}[job.stored_dtype]
    for name, shape in shapes.items():
        start, size = size, size + shape.numel() * job.stored_dtype.itemsize
        entry: dict[str, Any] = {"dtype": dtype, "shape": shape, "data_offsets": [start, size]}
        header[name] = entry
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    generator = torch.Generator().manual_seed(0)
    with file.open("wb") as stream:
        stream.write(struct.pack("<Q", len(text)) + text)
        if zeros:
            stream.truncate(stream.tell() + size)
            return
        for name, shape in shapes.items():
            is_scale = len(shape) == 1 and name.endswith("weight")
            values = torch.empty(shape).normal_(float(is_scale), 0.02, generator=generator)
            stream.write(values.to(job.stored_dtype).view(torch.uint8).numpy().tobytes())


def write_wordpiece(folder: Path) -> None:
    (folder / "vocab.txt").write_text("\n".join([*SPECIAL_TOKENS, *WORDS]) + "\n")


def write_byte_level_bpe(folder: Path) -> None:
    """A word grows from its leading space, which is spelled Ġ, a letter at a time."""
    pieces = list(dict.fromkeys(f"Ġ{word[:length]}" for length in (3, 2, 1) for word in WORDS))
    tokens = [*SPECIAL_TOKENS, *pieces, "Ġ", *string.ascii_lowercase]
    (folder / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(tokens)}))
    merges = "".join(f"{piece[:-1]} {piece[-1]}\n" for piece in reversed(pieces))
    (folder / "merges.txt").write_text("#version: 0.2\n" + merges, encoding="utf-8")
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "GPT2Tokenizer"}')


def write_model(job: StepJob, folder: Path, zeros: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    config = job.model_config()
    if not job.block_size:
        config.architectures = ["BertForSequenceClassification"]
    config.save_pretrained(folder)
    (write_byte_level_bpe if job.block_size else write_wordpiece)(folder)
    write_weights(job, folder / "model.safetensors", zeros)


def write_data(job: StepJob, folder: Path, steps: int) -> dict[str, Any]:
    def spell(ids: list[int]) -> str:
        return "".join(" " + WORDS[index - WORD_IDS.start] for index in ids)

    texts = make_texts(job, steps)
    if job.block_size:
        (folder / "train.txt").write_text("".join(spell(ids) for (ids,) in texts))
        return {"train_file": folder / "train.txt", "block_size": job.block_size}
    rows = [{"a": spell(a), "b": spell(b), "label": label_of([a, b])} for a, b in texts]
    (folder / "train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return {
        "task": "cross_encoder",
        "train_file": folder / "train.jsonl",
        "pair_columns": ["a", "b"],
        "label_column": "label",
        "max_train_score_samples": 0,
    }


def write_job(job: StepJob, folder: Path, steps: int, *, zeros: bool = False) -> dict[str, Any]:
    """Writes the model and data, and returns Lockstep's keys for steps with nothing between them.

    Zero weights suit the null GPU. A real GPU would run cooler on them, and so faster.
    """
    write_model(job, folder / MODEL, zeros)
    return {
        **write_data(job, folder, steps),
        "model_name_or_path": folder / MODEL,
        "devices": "cuda",
        "bf16": job.bf16,
        "per_device_train_batch_size": job.batch_size,
        "max_steps": steps,
        "shuffle": False,
        "validation_split_percentage": 0,
        "eval_strategy": "no",
        "save_strategy": "no",
        "logging_steps": 1,
        "report_to": "none",
        "cache_dir": folder / "tokens",
        "output_dir": folder / "lockstep",
        **job.more_keys,
    }


def collate(examples: Sequence[dict[str, Any]]) -> dict[str, torch.Tensor]:
    """Pads pairs to the batch's longest. Blocks need no padding, and so get no mask."""
    batch = {"labels": torch.tensor([example["labels"] for example in examples])}
    if "token_type_ids" not in examples[0]:
        return batch | {"input_ids": batch["labels"].clone()}
    for key in ("input_ids", "token_type_ids"):
        rows = [torch.tensor(example[key]) for example in examples]
        batch[key] = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
    return batch | {"attention_mask": (batch["input_ids"] != PAD).long()}


def pair_loss(outputs: Any, labels: torch.Tensor, **_: Any) -> torch.Tensor:
    return torch.nn.functional.binary_cross_entropy_with_logits(outputs.logits.view(-1), labels)


def make_trainer(
    job: StepJob,
    folder: Path,
    steps: int,
    *,
    compiled: bool = False,
    passes: int = 1,
    callbacks: Sequence[Any] = (),
) -> Any:
    """A Trainer for the job that `write_job` wrote to `folder`, repeated `passes` times."""
    options = {"optim": "adamw_torch_fused", **job.more_keys}
    arguments = transformers.TrainingArguments(
        output_dir=str(folder / "trainer"),
        per_device_train_batch_size=job.batch_size,
        max_steps=passes * steps,
        bf16=job.bf16,
        torch_compile=compiled,
        train_sampling_strategy="sequential",
        save_strategy="no",
        logging_strategy="no",
        logging_nan_inf_filter=False,  # It would wait for the GPU in every step.
        remove_unused_columns=False,
        report_to="none",
        disable_tqdm=True,
        **options,
    )
    return transformers.Trainer(
        model=job.auto_class().from_pretrained(folder / MODEL, dtype=torch.float32),
        args=arguments,
        train_dataset=make_examples(job, steps) * passes,
        data_collator=collate,
        compute_loss_func=None if job.block_size else pair_loss,
        callbacks=list(callbacks),
    )

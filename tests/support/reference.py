"""What a job should compute, in transformers and a plain PyTorch loop."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

torch.set_num_threads(1)  # Tests share the machine.

IGNORED = -100
# The model's inputs, and `labels`: one for each token, or one for the pair.
Example = dict[str, Any]


def load_strictly(auto_class: Any, folder: Path | str) -> Any:
    """Fails on a missing, unexpected or misshapen tensor."""
    model, report = auto_class.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return model.eval()


def block_examples(tokenizer: Any, text: str, size: int) -> list[Example]:
    ids = tokenizer(text, verbose=False)["input_ids"]
    blocks = [ids[start : start + size] for start in range(0, len(ids) - 1, size)]
    return [{"input_ids": block, "labels": block} for block in blocks]


def record_example(tokenizer: Any, text: str, prompt: str = "") -> Example:
    given = tokenizer(prompt)["input_ids"]
    learned = [*tokenizer(text)["input_ids"], tokenizer.eos_token_id]
    return {"input_ids": given + learned, "labels": [IGNORED] * len(given) + learned}


def pair_example(tokenizer: Any, first: str, second: str, label: float) -> Example:
    inputs = tokenizer(first, second, truncation=True, return_attention_mask=False)
    return {**inputs, "labels": label}


def padded(rows: list[list[int]], value: int) -> torch.Tensor:
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=value)


def logits_and_loss(
    model: Any, examples: list[Example], loss: str = "causal_lm"
) -> tuple[torch.Tensor, torch.Tensor]:
    """The logits of the rows that predict a target, and the mean loss over them."""
    columns = {key: [example[key] for example in examples] for key in examples[0]}
    labels = columns.pop("labels")
    columns["attention_mask"] = [[1] * len(ids) for ids in columns["input_ids"]]
    # A decoder's classifier finds each row's end by the padding token.
    fill = {"input_ids": getattr(model.config, "pad_token_id", None) or 0}
    logits = model(**{key: padded(rows, fill.get(key, 0)) for key, rows in columns.items()}).logits
    if loss == "causal_lm":
        targets = padded(labels, IGNORED)[:, 1:]
        logits = logits[:, :-1][targets != IGNORED]
        return logits, functional.cross_entropy(logits, targets[targets != IGNORED])
    if loss == "cross_entropy":
        return logits, functional.cross_entropy(logits, torch.tensor(labels))
    expected = torch.tensor(labels, dtype=logits.dtype)
    if loss == "mse":
        return logits, functional.mse_loss(logits[:, 0], expected)
    return logits, functional.binary_cross_entropy_with_logits(logits[:, 0], expected)


@torch.no_grad()
def language_model_loss(model: Any, examples: list[Example]) -> float:
    """The mean over all targets, one example at a time to bound the memory."""
    total, count = 0.0, 0
    for example in examples:
        logits, loss = logits_and_loss(model, [example])
        total += loss.item() * len(logits)
        count += len(logits)
    return total / count


def greedy_text(model: Any, tokenizer: Any, prompt: str, tokens: int) -> str:
    inputs = tokenizer(prompt, return_tensors="pt")
    ids = model.generate(**inputs, max_new_tokens=tokens, do_sample=False, pad_token_id=0)
    continuation = ids[0, inputs["input_ids"].shape[1] :]
    return str(tokenizer.decode(continuation, skip_special_tokens=True))


@dataclass(frozen=True)
class Case:
    """A job for Lockstep, and the same model and examples for PyTorch."""

    keys: dict[str, Any]
    model: Any
    examples: list[Example]
    loss: str = "causal_lm"

    def batches(self) -> list[list[Example]]:
        size = self.keys["global_batch_size"]
        return [self.examples[start : start + size] for start in range(0, len(self.examples), size)]


def trainer_optimizer(model: Any, keys: dict[str, Any]) -> Any:
    """Trainer decides the optimizer's settings, and which weights decay."""
    names = ("optim", "learning_rate", "weight_decay", "adam_beta1", "adam_beta2", "adam_epsilon")
    settings = {name: keys[name] for name in names if name in keys}
    arguments = transformers.TrainingArguments(keys["output_dir"], use_cpu=True, **settings)
    return transformers.Trainer(model, arguments).create_optimizer()


def train_in_pytorch(case: Case, keys: dict[str, Any]) -> dict[str, list[float]]:
    """Trains case.model in place, and returns each step's loss and gradient norm."""
    steps = keys["max_steps"]
    optimizer = trainer_optimizer(case.model, keys)
    schedule = transformers.get_scheduler("linear", optimizer, 0, steps)
    series: dict[str, list[float]] = {"loss": [], "grad_norm": []}
    for batch in itertools.islice(itertools.cycle(case.batches()), steps):
        optimizer.zero_grad()
        _, loss = logits_and_loss(case.model, batch, case.loss)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(case.model.parameters(), keys["max_grad_norm"])
        optimizer.step()
        schedule.step()
        series["loss"].append(loss.item())
        series["grad_norm"].append(norm.item())
    return series

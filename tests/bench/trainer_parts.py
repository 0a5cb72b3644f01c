"""A job's model, examples and collator as a user of transformers would give them to Trainer."""

from typing import Any

import torch
from transformers import (
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    DataCollatorForSeq2Seq,
    DataCollatorWithPadding,
    default_data_collator,
)

from bench.examples import is_cross_encoder, load_tokenizer, tokenize


def trainer_parts(keys: dict[str, Any]) -> dict[str, Any]:
    """The arguments of Trainer that depend on the task."""
    tokenizer = load_tokenizer(keys)
    parts = (pair_parts if is_cross_encoder(keys) else language_parts)(keys, tokenizer)
    if "lora_rank" in keys:
        parts["model"] = with_lora(parts["model"], keys)
    return {**parts, "train_dataset": tokenize(keys, tokenizer)}


def language_parts(keys: dict[str, Any], tokenizer: Any) -> dict[str, Any]:
    model = AutoModelForCausalLM.from_pretrained(keys["model_name_or_path"], dtype=torch.float32)
    model.resize_token_embeddings(len(tokenizer))
    collator = default_data_collator if "block_size" in keys else DataCollatorForSeq2Seq(tokenizer)
    return {"model": model, "data_collator": collator}


def pair_parts(keys: dict[str, Any], tokenizer: Any) -> dict[str, Any]:
    folder = keys["model_name_or_path"]
    return {
        "model": AutoModelForSequenceClassification.from_pretrained(folder, dtype=torch.float32),
        "data_collator": DataCollatorWithPadding(tokenizer),
        "compute_loss_func": binary_cross_entropy,
    }


def with_lora(model: Any, keys: dict[str, Any]) -> Any:
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=keys["lora_rank"],
        lora_alpha=keys["lora_alpha"],
        lora_dropout=keys["lora_dropout"],
        target_modules=keys["lora_target_modules"],
    )
    return get_peft_model(model, config)


def binary_cross_entropy(
    outputs: Any, labels: torch.Tensor, num_items_in_batch: torch.Tensor
) -> torch.Tensor:
    loss = torch.nn.functional.binary_cross_entropy_with_logits
    return loss(outputs.logits.view(-1), labels, reduction="sum") / num_items_in_batch

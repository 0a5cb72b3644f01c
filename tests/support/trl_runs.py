"""TRL's trainers on the keys of a Lockstep job."""

from pathlib import Path
from typing import Any

import datasets
import peft
import trl
from transformers import AutoModelForCausalLM, AutoTokenizer

SHARED_KEYS = ("max_steps", "learning_rate", "weight_decay", "max_grad_norm")


def train_in_trl(
    keys: dict[str, Any], folder: Path, adapter: Path | None = None, **options: Any
) -> tuple[Any, list[dict[str, float]]]:
    """The trained model and the log of each step. With `adapter`, that is what it trains."""
    is_dpo = keys.get("task") == "dpo"
    config = (trl.DPOConfig if is_dpo else trl.SFTConfig)(
        output_dir=str(folder),
        per_device_train_batch_size=keys["global_batch_size"],
        train_sampling_strategy="sequential",
        gradient_checkpointing=False,
        bf16=False,
        use_cpu=True,
        optim="adamw_torch",
        logging_steps=1,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
        **{key: keys[key] for key in SHARED_KEYS} | options,
    )
    name = str(keys["model_name_or_path"])
    model = AutoModelForCausalLM.from_pretrained(name)
    if adapter is not None:
        model = peft.PeftModel.from_pretrained(model, adapter, is_trainable=True)
    trainer = (trl.DPOTrainer if is_dpo else trl.SFTTrainer)(
        model=model,
        args=config,
        train_dataset=datasets.Dataset.from_json(str(keys["train_file"]), cache_dir=str(folder)),
        processing_class=AutoTokenizer.from_pretrained(name),
    )
    trainer.train()
    return trainer.model, [row for row in trainer.state.log_history if "loss" in row]

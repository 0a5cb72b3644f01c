"""Comparisons of LoRA runs with PEFT."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import peft
import torch
from safetensors.numpy import load_file

from support.agreement import (
    TOLERANCE,
    WEIGHT_CHANGE_TOLERANCE,
    Tensors,
    assert_close,
    assert_within,
)
from support.reference import Case, load_strictly, logits_and_loss, train_in_pytorch
from support.runs import Output


def adapter_of(output: Output) -> Tensors:
    return load_file(output.folder / "adapter" / "adapter_model.safetensors")


def assert_peft_gives_the_merged_logits(case: Case, base: Any, output: Output) -> None:
    merged = load_strictly(type(base), output.folder)
    adapted = peft.PeftModel.from_pretrained(base, output.folder / "adapter")
    with torch.no_grad():
        ours, theirs = (
            {"all": logits_and_loss(model, case.batches()[0], case.loss)[0].numpy()}
            for model in (merged, adapted)
        )
    assert_within(TOLERANCE, "merged logits", ours, theirs)


def assert_peft_trains_alike(case: Case, start: Path, keys: dict[str, Any], output: Output) -> None:
    """PEFT trains the adapter in `start` on case.model, which it changes."""
    model = peft.PeftModel.from_pretrained(case.model, start, is_trainable=True)
    keys = keys | {"output_dir": output.folder.parent}
    expected = train_in_pytorch(replace(case, model=model.eval()), keys)
    assert min(expected["grad_norm"]) > keys["max_grad_norm"], "clipping should be active"
    assert_close("step losses", output.series("loss"), expected["loss"])
    np.testing.assert_allclose(output.series("grad_norm"), expected["grad_norm"], rtol=1e-3)
    before = load_file(start / "adapter_model.safetensors")
    theirs = peft.get_peft_model_state_dict(model, save_embedding_layers=False)
    ours = {name: tensor for name, tensor in adapter_of(output).items() if "base_layer" not in name}
    assert_within(
        WEIGHT_CHANGE_TOLERANCE,
        "adapter changes",
        {name: tensor - before[name] for name, tensor in ours.items()},
        {name: tensor.numpy() - before[name] for name, tensor in theirs.items()},
    )

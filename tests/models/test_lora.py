"""LoRA against PEFT."""

from dataclasses import replace

import numpy as np
import peft
import pytest
import torch
from safetensors.numpy import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from support.agreement import (
    SLOW,
    STEPS,
    TOLERANCE,
    WEIGHT_CHANGE_TOLERANCE,
    assert_close,
    assert_within,
)
from support.outcomes import checkpoint, log_of, the_error
from support.reference import (
    language_model_loss,
    load_strictly,
    logits_and_loss,
    train_in_pytorch,
)
from support.runs import DEVICE, ON_STAND_IN, run, train
from support.small_cases import small_case
from support.small_models import SHAPES

pytestmark = pytest.mark.gpu

LORA = {"lora_rank": 3, "lora_alpha": 12}


def adapter_of(output):
    return load_file(output.folder / "adapter" / "adapter_model.safetensors")


def assert_peft_gives_the_merged_logits(case, base, output):
    merged = load_strictly(type(base), output.folder)
    adapted = peft.PeftModel.from_pretrained(base, output.folder / "adapter")
    with torch.no_grad():
        ours, theirs = (
            {"all": logits_and_loss(model, case.batches()[0], case.loss)[0].numpy()}
            for model in (merged, adapted)
        )
    assert_within(TOLERANCE, "merged logits", ours, theirs)


@pytest.mark.parametrize(
    ("family", "targets"),
    [(family, None) for family in SHAPES]
    + [(family, "all-linear") for family in (SHAPES if SLOW else ["gpt2", "qwen3", "bert"])],
)
def test_steps_agree_with_peft_from_the_same_adapter(tmp_path, family, targets):
    assert_steps_agree_with_peft(tmp_path, family, targets, {})


@pytest.mark.skipif(DEVICE != "cpu", reason="only a CPU build has the stand-in")
@pytest.mark.parametrize("family", ["qwen3", "bert"])
def test_checkpointed_steps_agree_with_peft_on_the_stand_in(tmp_path, family):
    keys = ON_STAND_IN | {"gradient_checkpointing": True}
    assert_steps_agree_with_peft(tmp_path, family, "all-linear", keys)


def assert_steps_agree_with_peft(tmp_path, family, targets, more_keys):
    case = small_case(tmp_path, family)
    fresh = type(case.model).from_pretrained
    keys = case.keys | STEPS | LORA | {"lora_target_modules": targets, "max_grad_norm": 1e-3}
    keys |= more_keys
    start = train(keys | {"learning_rate": 0, "max_steps": 1}, tmp_path / "start")
    output = train(keys, tmp_path / "out")

    if targets is None and family != "distilbert":  # PEFT has no default for it.
        config = peft.LoraConfig(r=3, fan_in_fan_out=family == "gpt2")
        by_default = peft.get_peft_model(fresh(tmp_path / "model"), config)
        names = {name for name in adapter_of(start) if ".lora_" in name}
        assert names == set(peft.get_peft_model_state_dict(by_default))

    model = peft.PeftModel.from_pretrained(case.model, start.folder / "adapter", is_trainable=True)
    expected = train_in_pytorch(replace(case, model=model.eval()), keys | {"output_dir": tmp_path})
    assert min(expected["grad_norm"]) > keys["max_grad_norm"], "clipping should be active"
    assert_close("step losses", output.series("loss"), expected["loss"])
    np.testing.assert_allclose(output.series("grad_norm"), expected["grad_norm"], rtol=1e-3)
    before = adapter_of(start)
    theirs = peft.get_peft_model_state_dict(model)
    assert_within(
        WEIGHT_CHANGE_TOLERANCE,
        "adapter changes",
        {name: tensor - before[name] for name, tensor in adapter_of(output).items()},
        {name: tensor.numpy() - before[name] for name, tensor in theirs.items()},
    )
    assert_peft_gives_the_merged_logits(case, fresh(tmp_path / "model"), output)


def test_an_adapter_carries_the_rows_of_new_tokens(tmp_path):
    case = small_case(tmp_path, "llama")
    output = train(case.keys | LORA | STEPS | {"pad_token": "<new>"}, tmp_path / "out")
    assert "new tokens keep their starting rows" in log_of(output)
    case.model.resize_token_embeddings(len(AutoTokenizer.from_pretrained(output.folder)))
    assert_peft_gives_the_merged_logits(case, case.model, output)


def test_weights_frozen_in_bf16_are_the_rounded_model(tmp_path):
    # Wide enough for the head to be widened in several panels.
    case = small_case(tmp_path, "llama", vocab_size=20_000)
    keys = case.keys | LORA | STEPS | {"frozen_dtype": "bfloat16", "save_strategy": "epoch"}
    output = train(keys, tmp_path / "out")
    with torch.no_grad():
        for weight in case.model.parameters():
            if weight.dim() == 2:
                weight.copy_(weight.bfloat16())
    assert_close("loss", output.series()[0], language_model_loss(case.model, case.batches()[0]))
    assert_peft_gives_the_merged_logits(case, case.model, output)

    assert load_strictly(AutoModelForCausalLM, checkpoint(output, 20).folder)
    state = load_file(checkpoint(output, 20).folder / "optimizer.safetensors")
    assert {name for name in state if ".lora_" not in name} == {"step"}


def test_a_target_that_names_no_layer_is_refused(tmp_path):
    keys = small_case(tmp_path, "gpt2").keys | LORA | {"lora_target_modules": "q_proj"}
    message = the_error(run(keys | {"output_dir": tmp_path / "out"}, expect=2).stderr)
    assert "lora_target_modules: no layer's name ends in q_proj" in message
    assert "attn.c_attn" in message

"""LoRA against PEFT."""

import peft
import pytest
import torch
from peft.utils import TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING
from safetensors.numpy import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from support.agreement import (
    SLOW,
    STEPS,
    assert_close,
)
from support.lora import adapter_of, assert_peft_gives_the_merged_logits, assert_peft_trains_alike
from support.outcomes import checkpoint, log_of, the_error
from support.reference import (
    language_model_loss,
    load_strictly,
)
from support.runs import DEVICE, ON_STAND_IN, run, train
from support.small_cases import pairs_case, small_case
from support.small_models import SHAPES

pytestmark = pytest.mark.gpu

LORA = {"lora_rank": 3, "lora_alpha": 12}


@pytest.mark.parametrize(
    ("family", "targets"),
    [(family, None) for family in SHAPES]
    + [
        (family, "all-linear")
        for family in (SHAPES if SLOW else ["gpt2", "qwen3", "bert", "gemma2"])
    ],
)
def test_steps_agree_with_peft_from_the_same_adapter(tmp_path, family, targets):
    assert_steps_agree_with_peft(tmp_path, family, targets, {})


def test_a_decoders_classifier_is_trained_beside_the_adapter_as_in_peft(tmp_path):
    assert_steps_agree_with_peft(tmp_path, "gpt2", "all-linear", {}, pairs_case)


@pytest.mark.skipif(DEVICE != "cpu", reason="only a CPU build has the mock accelerator")
@pytest.mark.parametrize("family", ["qwen3", "bert"])
def test_checkpointed_steps_agree_with_peft_on_the_stand_in(tmp_path, family):
    keys = ON_STAND_IN | {"gradient_checkpointing": True}
    assert_steps_agree_with_peft(tmp_path, family, "all-linear", keys)


def assert_steps_agree_with_peft(tmp_path, family, targets, more_keys, make_case=small_case):
    case = make_case(tmp_path, family)
    fresh = type(case.model).from_pretrained
    keys = case.keys | STEPS | LORA | {"lora_target_modules": targets, "max_grad_norm": 1e-3}
    keys |= more_keys
    start = train(keys | {"learning_rate": 0, "max_steps": 1}, tmp_path / "start")
    output = train(keys, tmp_path / "out")

    if targets is None and family in TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING:
        config = peft.LoraConfig(r=3, fan_in_fan_out=family == "gpt2")
        by_default = peft.get_peft_model(fresh(tmp_path / "model"), config)
        names = {name for name in adapter_of(start) if ".lora_" in name}
        assert names == set(peft.get_peft_model_state_dict(by_default))

    assert_peft_trains_alike(case, start.folder / "adapter", keys, output)
    assert_peft_gives_the_merged_logits(case, fresh(tmp_path / "model"), output)


def test_an_adapter_carries_the_rows_of_new_tokens(tmp_path):
    case = small_case(tmp_path, "llama")
    output = train(case.keys | LORA | STEPS | {"pad_token": "<new>"}, tmp_path / "out")
    assert "new tokens keep their starting rows" in log_of(output)
    case.model.resize_token_embeddings(len(AutoTokenizer.from_pretrained(output.folder)))
    assert_peft_gives_the_merged_logits(case, case.model, output)


def test_weights_frozen_in_bf16_are_the_rounded_model(tmp_path):
    # Large enough for the LM head to be upcast in several panels.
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

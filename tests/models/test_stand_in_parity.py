"""Whole models against transformers, through the code that a GPU runs.

On the stand-in accelerator, our CUDA kernels run from their own source.
"""

import pytest

from support.agreement import SLOW, assert_first_step_agrees, assert_steps_agree
from support.runs import ON_STAND_IN
from support.small_cases import responses_case, small_case
from support.small_models import SHAPES

VARIANTS = {
    "odd widths": ("gpt2", {"n_embd": 39, "n_head": 3, "n_inner": 53, "vocab_size": 9001}),
    "GeGLU with biases": (
        "llama",
        {"attention_bias": True, "mlp_bias": True, "hidden_act": "gelu"},
    ),
    # These matrices have padding between them in the flat buffer, so each is a product of its own.
    "matrices that cannot be stacked": (
        "qwen3",
        {"hidden_size": 30, "head_dim": 6, "intermediate_size": 21, "attention_bias": True},
    ),
    "one encoder layer with relu": ("bert", {"num_hidden_layers": 1, "hidden_act": "relu"}),
}


@pytest.mark.parametrize("family", SHAPES)
def test_a_family_agrees(tmp_path, family):
    case = small_case(tmp_path, family)
    assert_first_step_agrees(case, tmp_path, **ON_STAND_IN)
    if SLOW or family in ("gpt2", "qwen2", "qwen3", "bert"):
        assert_steps_agree(case, tmp_path, **ON_STAND_IN)


@pytest.mark.parametrize("keys", [ON_STAND_IN, {}], ids=["stand-in", "cpu"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_agrees(tmp_path, variant, keys):
    family, config = VARIANTS[variant]
    assert_first_step_agrees(small_case(tmp_path, family, **config), tmp_path, **keys)


def test_responses_agree_with_checkpointing_on_three_ranks(tmp_path):
    case = responses_case(tmp_path, "qwen2")
    assert_steps_agree(case, tmp_path, ranks=3, gradient_checkpointing=True, **ON_STAND_IN)


@pytest.mark.parametrize("family", ["llama", "distilbert"])
def test_adafactor_agrees(tmp_path, family):
    assert_steps_agree(small_case(tmp_path, family), tmp_path, optim="adafactor", **ON_STAND_IN)

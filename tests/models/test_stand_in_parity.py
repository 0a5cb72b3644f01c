"""Whole models against transformers, through the code that a GPU runs.

On the mock accelerator, our CUDA kernels run from their own source.
"""

import csv

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from support.agreement import SLOW, assert_first_step_agrees, assert_steps_agree
from support.reference import logits_and_loss
from support.runs import ON_STAND_IN, relative_error, run
from support.small_cases import records_case, responses_case, small_case
from support.small_models import DECODERS, SHAPES

VARIANTS = {
    "odd widths": ("gpt2", {"n_embd": 39, "n_head": 3, "n_inner": 53, "vocab_size": 9001}),
    "GeGLU with biases": (
        "llama",
        {"attention_bias": True, "mlp_bias": True, "hidden_act": "gelu"},
    ),
    # These matrices have padding between them in the flat buffer, so each needs its own matmul.
    "matrices that cannot be stacked": (
        "qwen3",
        {"hidden_size": 30, "head_dim": 6, "intermediate_size": 21, "attention_bias": True},
    ),
    "a fused gate and a missing norm, with biases": (
        "modernbert",
        {f"{part}_bias": True for part in ["norm", "attention", "mlp", "classifier"]},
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


def test_gpt_neo_agrees_on_real_descriptions_on_three_ranks(tmp_path, shared_data):
    """A small model of the family of configs/records.yaml, on its data and its ranks."""
    [file] = (shared_data / "netflix").glob("*.csv")
    with file.open(encoding="utf-8") as lines:
        texts = [row["description"] for row in csv.DictReader(lines)]
    texts = [text for text in texts if text.isascii()][:160]
    case = records_case(tmp_path, "gpt_neo", texts, max_position_embeddings=350, window_size=64)
    assert_steps_agree(case, tmp_path, ranks=3, **ON_STAND_IN)


@pytest.mark.parametrize(("key", "dtype"), [("bf16", torch.bfloat16), ("fp16", torch.float16)])
@pytest.mark.parametrize("family", ["gpt2", "qwen3", "bert", "gpt_neox", "gemma2", "modernbert"])
def test_half_precision_gradients_are_as_close_to_fp32_as_autocasts(tmp_path, family, key, dtype):
    case = (responses_case if family in DECODERS else small_case)(tmp_path, family)
    run(case.keys | ON_STAND_IN | {key: True, "output_dir": tmp_path}, program="model_probe")
    probed = load_file(tmp_path / "probe.safetensors")
    names, parameters = zip(*case.model.named_parameters(), strict=True)
    ours = np.concatenate([probed[f"gradient.{name}"].ravel() for name in names])

    def gradient(autocast):
        with torch.autocast("cpu", dtype, enabled=autocast):
            _, loss = logits_and_loss(case.model, case.batches()[0], case.loss)
        return torch.cat([d.ravel() for d in torch.autograd.grad(loss, parameters)]).numpy()

    exact = gradient(autocast=False)
    error, theirs = relative_error(ours, exact), relative_error(gradient(autocast=True), exact)
    print(f"error in {key} gradients: {error:.1e}, and autocast's {theirs:.1e}")
    # Both errors are rounding noise, so neither is always the smaller.
    assert error < 2 * theirs

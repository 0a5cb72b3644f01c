"""Every family against transformers, on small random models."""

import json

import pytest

from support.agreement import SLOW, assert_first_step_agrees, assert_steps_agree
from support.small_cases import (
    blocks_case,
    pairs_case,
    records_case,
    responses_case,
    sentences,
    small_case,
)
from support.small_models import DECODERS, ENCODERS, SHAPES

pytestmark = pytest.mark.gpu

both_kinds_of_ops = pytest.mark.parametrize("plain", [False, True], ids=["fast", "reference"])

# Of a head's four RoPE frequencies, one is unscaled, one is interpolated and two are scaled down.
LLAMA_3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
VARIANTS = {
    "gpt2 with an untied head": ("gpt2", {"tie_word_embeddings": False}),
    "gpt2 with unscaled scores": ("gpt2", {"scale_attn_weights": False}),
    "gpt2 with scores scaled by depth": ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
    "gpt2 with upcast attention": ("gpt2", {"reorder_and_upcast_attn": True}),
    "gpt2 with a wide epsilon": ("gpt2", {"layer_norm_epsilon": 0.01}),
    "gpt2 with gelu": ("gpt2", {"activation_function": "gelu"}),
    "gpt2 with relu": ("gpt2", {"activation_function": "relu"}),
    "gpt2 with silu": ("gpt2", {"activation_function": "silu"}),
    "gpt2 with tanh": ("gpt2", {"activation_function": "tanh"}),
    "gpt2 with odd widths": ("gpt2", {"n_embd": 39, "n_head": 3, "n_inner": 53}),
    "gpt2 with heads of 64": ("gpt2", {"n_embd": 128, "n_head": 2, "spread": 0.07}),
    "gpt2 with more rows than tokens": ("gpt2", {"vocab_size": 9001}),
    "gpt_neo with an untied head": ("gpt_neo", {"tie_word_embeddings": False}),
    "gpt_neo with local layers first": (
        "gpt_neo",
        {"num_layers": 3, "attention_types": [[["local"], 2], [["global"], 1]], "window_size": 3},
    ),
    "llama 2": ("llama", {"num_key_value_heads": 4, "rms_norm_eps": 0.01}),
    "llama 3": ("llama", {"rope_parameters": LLAMA_3, "num_key_value_heads": 1}),
    "llama with linear scaling": (
        "llama",
        {"rope_parameters": {"rope_type": "linear", "factor": 4.0, "rope_theta": 100.0}},
    ),
    "llama with biases and gelu": (
        "llama",
        {"attention_bias": True, "mlp_bias": True, "hidden_act": "gelu"},
    ),
    # As in SmolLM2: the padding row gets no gradient from lookups, only from the tied LM head.
    "llama with a tied padding row": ("llama", {"tie_word_embeddings": True, "pad_token_id": 4}),
    "mistral with wide heads and no window": ("mistral", {"head_dim": 12, "sliding_window": None}),
    "qwen2 with its window off": ("qwen2", {"use_sliding_window": False}),
    "bert with one layer": ("bert", {"num_hidden_layers": 1}),
    "bert with gelu_new": ("bert", {"hidden_act": "gelu_new", "layer_norm_eps": 0.01}),
    "distilbert with relu": ("distilbert", {"activation": "relu"}),
    "electra with no projection": ("electra", {"embedding_size": 32}),
    "electra with relu": ("electra", {"hidden_act": "relu"}),
}


@both_kinds_of_ops
@pytest.mark.parametrize("family", SHAPES)
def test_a_family_agrees(tmp_path, family, plain):
    case = small_case(tmp_path, family)
    assert_first_step_agrees(case, tmp_path, reference_ops=plain)
    assert_steps_agree(case, tmp_path, reference_ops=plain)


@pytest.mark.parametrize("variant", VARIANTS)
def test_config_options_are_followed(tmp_path, variant):
    family, config = VARIANTS[variant]
    case = small_case(tmp_path, family, **config)
    assert_first_step_agrees(case, tmp_path)
    if SLOW:
        assert_first_step_agrees(case, tmp_path, reference_ops=True)


@pytest.mark.parametrize(
    "variant", VARIANTS if SLOW else ["gpt2 with an untied head", "electra with no projection"]
)
def test_config_options_hold_over_many_steps(tmp_path, variant):
    family, config = VARIANTS[variant]
    assert_steps_agree(small_case(tmp_path, family, **config), tmp_path)


@pytest.mark.parametrize("make_case", [blocks_case, responses_case])
@pytest.mark.parametrize("family", DECODERS if SLOW else ["llama"])
def test_blocks_and_responses_agree(tmp_path, family, make_case):
    case = make_case(tmp_path, family)
    assert_first_step_agrees(case, tmp_path)
    assert_steps_agree(case, tmp_path)


@pytest.mark.parametrize("loss", ["mse", "cross_entropy"])
@pytest.mark.parametrize("family", ENCODERS if SLOW else ["bert"])
def test_the_other_pair_losses_agree(tmp_path, family, loss):
    case = pairs_case(tmp_path, family, loss)
    assert_first_step_agrees(case, tmp_path)
    assert_steps_agree(case, tmp_path)


@both_kinds_of_ops
@pytest.mark.parametrize("lengths", [[255], [256], [257], [350], [257, 2, 350, 256]], ids=str)
def test_gpt_neo_agrees_around_its_window(tmp_path, lengths, plain):
    text = ",".join(sentences())
    texts = [text[: length - 1] for length in lengths]
    case = records_case(tmp_path, "gpt_neo", texts, window_size=256, max_position_embeddings=350)
    assert [len(example["input_ids"]) for example in case.examples] == lengths
    assert_first_step_agrees(case, tmp_path, reference_ops=plain)


def test_rotary_settings_are_read_as_transformers_4_wrote_them(tmp_path):
    case = small_case(tmp_path, "llama", rope_parameters=LLAMA_3)
    file = tmp_path / "model" / "config.json"
    config = json.loads(file.read_text())
    config["rope_scaling"] = config.pop("rope_parameters")
    config["rope_theta"] = config["rope_scaling"].pop("rope_theta")
    file.write_text(json.dumps(config))
    assert_first_step_agrees(case, tmp_path)

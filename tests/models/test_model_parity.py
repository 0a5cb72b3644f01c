"""Every family against transformers, on small random models."""

import copy
import json

import pytest

from support.agreement import SLOW, assert_close, assert_first_step_agrees, assert_steps_agree
from support.reference import language_model_loss
from support.runs import run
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
YARN = {
    "rope_type": "yarn",
    "rope_theta": 50.0,
    "factor": 4.0,
    "original_max_position_embeddings": 24,
}
LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 100.0,
    "short_factor": [1.0, 1.5, 2.0],
    "long_factor": [2.0, 5.0, 9.0],
    "partial_rotary_factor": 0.75,
}
GLOBAL_AND_LOCAL = {
    "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 900.0},
    "sliding_attention": {"rope_type": "default", "rope_theta": 30.0},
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
    "qwen3 with YaRN": ("qwen3", {"rope_parameters": YARN}),
    "llama with YaRN's options": (
        "llama",
        {
            "head_dim": 16,
            "rope_parameters": YARN
            | {"beta_fast": 2.0, "beta_slow": 0.5, "truncate": False}
            | {"mscale": 2.0, "mscale_all_dim": 0.5},
        },
    ),
    "gpt_neox in sequence, tied and without biases": (
        "gpt_neox",
        {"use_parallel_residual": False, "attention_bias": False, "tie_word_embeddings": True}
        | {"rotary_pct": 1.0, "rotary_emb_base": 50},
    ),
    "gemma2 with the real caps, biases and an untied head": (
        "gemma2",
        {"attn_logit_softcapping": 50.0, "final_logit_softcapping": 30.0}
        | {"attention_bias": True, "tie_word_embeddings": False},
    ),
    "gemma2 without caps": (
        "gemma2",
        {"attn_logit_softcapping": None, "final_logit_softcapping": None},
    ),
    "gemma3 with a scaled global table": (
        "gemma3_text",
        {"rope_parameters": GLOBAL_AND_LOCAL, "final_logit_softcapping": 3.0},
    ),
    "modernbert with biases and its first token": (
        "modernbert",
        {f"{part}_bias": True for part in ["norm", "attention", "mlp", "classifier"]}
        | {"classifier_pooling": "cls", "num_hidden_layers": 4, "classifier_activation": "silu"},
    ),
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


@pytest.mark.parametrize("lengths", [[24, 9], [25, 25], [25, 24, 9, 60]], ids=str)
def test_longrope_goes_by_each_sequences_own_length(tmp_path, lengths):
    texts = [",".join(sentences())[: length - 1] for length in lengths]
    options = {"rope_parameters": dict(LONGROPE), "original_max_position_embeddings": 24}
    case = records_case(tmp_path, "phi3", texts, **options)
    assert [len(example["input_ids"]) for example in case.examples] == lengths
    if min(lengths) > 24 or max(lengths) <= 24:
        assert_first_step_agrees(case, tmp_path)
        return
    # transformers goes by the batch's longest, so it gets one at a time.
    keys = case.keys | {"validation_file": case.keys["train_file"]}
    expected = language_model_loss(case.model, case.examples)
    assert_close("loss", json.loads(run(keys, command="eval").stdout)["eval_loss"], expected)


@pytest.mark.parametrize("family", DECODERS)
def test_a_decoder_classifies_as_transformers_does(tmp_path, family):
    case = pairs_case(tmp_path, family, "cross_entropy")
    assert_first_step_agrees(case, tmp_path)
    if SLOW or family in ("gpt2", "gemma3_text"):
        assert_steps_agree(case, tmp_path)


OLDER_KEYS = {
    "llama": ({"rope_parameters": LLAMA_3}, {"rope_theta": 500.0, "rope_scaling": LLAMA_3}),
    "gpt_neox": ({"rotary_pct": 0.5, "rotary_emb_base": 70},) * 2,
    "gemma3_text": (
        {"rope_parameters": GLOBAL_AND_LOCAL},
        {"rope_theta": 900.0, "rope_local_base_freq": 30.0, "sliding_window_pattern": 2}
        | {"rope_scaling": {"rope_type": "linear", "factor": 8.0}},
    ),
    "modernbert": (
        {"global_rope_theta": 900.0, "local_rope_theta": 30.0, "num_hidden_layers": 3}
        | {"global_attn_every_n_layers": 2},
    )
    * 2,
    "phi3": (
        {"rope_parameters": LONGROPE, "original_max_position_embeddings": 4},
        {"rope_theta": 100.0, "partial_rotary_factor": 0.75}
        | {"rope_scaling": {"type": "su"} | {k: LONGROPE[k] for k in LONGROPE if "_factor" in k}},
    ),
}


@pytest.mark.parametrize("family", OLDER_KEYS)
def test_a_config_is_read_as_transformers_4_wrote_it(tmp_path, family):
    options, older = copy.deepcopy(OLDER_KEYS[family])
    case = small_case(tmp_path, family, **options)
    file = tmp_path / "model" / "config.json"
    config = json.loads(file.read_text())
    newer = ("rope_parameters", "layer_types")
    file.write_text(json.dumps({key: config[key] for key in config if key not in newer} | older))
    assert_first_step_agrees(case, tmp_path)

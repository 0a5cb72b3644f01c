"""The benchmark's FLOP count, against PyTorch's count of what transformers runs."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSequenceClassification

from bench.flops import Example, describe, example_flops, visible_pairs
from bench.jobs import LORA
from bench.models import LLAMA, Shape
from bench.trainer_parts import with_lora

BASES = {
    "records": {"model_type": "gpt_neo", "window_size": 3},
    "blocks": {"model_type": "gpt2"},
    "pairs": {"model_type": "bert", "num_labels": 1},
    "answers": LLAMA,
}


def small_model(job, layers=2):
    sizes = Shape(layers, width=16).config(job)
    tokens = {"vocab_size": 50, "bos_token_id": 0, "eos_token_id": 0}
    config = AutoConfig.for_model(**BASES[job] | sizes | tokens)
    family = AutoModelForSequenceClassification if job == "pairs" else AutoModelForCausalLM
    return family.from_config(config, attn_implementation="eager")


def counted_by_torch(model, rows):
    with FlopCounterMode(display=False) as counter:
        model(input_ids=torch.ones(1, rows, dtype=torch.long)).logits.sum().backward()
    by_module = counter.get_flop_counts().items()
    angles = sum(sum(ops.values()) for name, ops in by_module if name.endswith("rotary_emb"))
    return counter.get_total_flops() - angles


@pytest.mark.parametrize(("job", "lora_rank"), [*((job, 0) for job in BASES), ("records", 8)])
def test_flops_match_transformers_on_a_single_row(job, lora_rank):
    model = small_model(job)
    network = describe(model.config.to_dict(), lora_rank)
    if lora_rank:
        model = with_lora(model, LORA)
    example = Example(tokens=2 if network.decoder else 1, targets=1)
    assert example_flops(network, example) == counted_by_torch(model, rows=1)


def test_an_encoders_lower_layers_need_all_their_rows():
    deep, shallow = small_model("pairs", layers=3), small_model("pairs", layers=1)
    ours = [example_flops(describe(m.config.to_dict()), Example(7, 1)) for m in (deep, shallow)]
    assert ours[0] - ours[1] == counted_by_torch(deep, 7) - counted_by_torch(shallow, 7)
    assert ours[1] < counted_by_torch(shallow, 7) / 2


@pytest.mark.parametrize("queries", [7, 2])
def test_visible_pairs_are_those_that_transformers_attends_to(queries):
    model = small_model("records")
    network = describe(model.config.to_dict())
    layers = model(torch.ones(1, 7, dtype=torch.long), output_attentions=True).attentions
    expected = [int(weights[0, 0, -queries:].count_nonzero()) for weights in layers]
    assert [visible_pairs(network, 7, queries, window) for window in network.windows] == expected


@pytest.mark.parametrize("job", BASES)
def test_weights_are_the_models_matrices(job):
    model = small_model(job)
    matrices = [p for name, p in model.named_parameters() if p.dim() == 2 and "type" not in name]
    assert describe(model.config.to_dict()).weights() == sum(p.numel() for p in matrices)

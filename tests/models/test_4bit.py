"""load_in_4bit against bitsandbytes and PEFT."""

from dataclasses import replace

import pytest
import torch
from bitsandbytes.functional import dequantize_4bit
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

from support.agreement import STEPS
from support.big_models import QLORA
from support.four_bits import dequantize_blocks
from support.lora import assert_peft_gives_the_merged_logits, assert_peft_trains_alike
from support.runs import relative_error, run, train
from support.scoring import evaluate
from support.small_cases import pairs_case, records_case

pytestmark = pytest.mark.gpu

UNTRAINED = {"learning_rate": 0, "max_steps": 1}


@pytest.fixture
def exact_mean(monkeypatch):
    """The last bit of torch's mean of a matrix's scales depends on the device and the threads, and
    can tip a scale into the next 8-bit code. With that mean rounded correctly, every bit agrees."""
    monkeypatch.setattr(torch.Tensor, "mean", lambda x: torch.mean(x.double()).float())


@pytest.mark.parametrize(
    ("family", "config", "keys", "dtype"),
    [
        # Several chunks of the file, and rows that end inside a block.
        ("llama", {"hidden_size": 200, "intermediate_size": 11001}, {}, torch.float32),
        ("llama", {"hidden_size": 256, "intermediate_size": 704}, {"bf16": True}, torch.bfloat16),
        ("gpt2", {}, {}, torch.float32),
    ],
)
@pytest.mark.usefixtures("exact_mean")
def test_weights_dequantize_as_in_bitsandbytes(family, config, keys, dtype, tmp_path):
    case = records_case(tmp_path, family, **config)
    ours = train(case.keys | QLORA | UNTRAINED | keys, tmp_path / "out").weights()
    before = {name: weight.clone() for name, weight in case.model.state_dict().items()}
    names = dequantize_blocks(case.model, dtype)
    assert len(names) >= 8
    for name, weight in case.model.state_dict().items():
        if name in names:
            assert relative_error(before[name], weight) > 0.05
            torch.testing.assert_close(torch.from_numpy(ours[name]), weight, rtol=0, atol=0)
        elif name in ours and dtype == torch.float32:
            assert (ours[name] == weight.numpy()).all(), name


@pytest.mark.parametrize("family", ["llama", "gpt2", "bert"])
def test_twenty_steps_agree_with_peft_and_merge_into_that_model(family, tmp_path):
    case = (pairs_case if family == "bert" else records_case)(tmp_path, family)
    keys = case.keys | STEPS | QLORA | {"max_grad_norm": 1e-3}
    start = train(keys | UNTRAINED, tmp_path / "start")
    output = train(keys, tmp_path / "out")

    def base():
        model = type(case.model).from_pretrained(tmp_path / "model")
        dequantize_blocks(model)
        return model

    assert_peft_trains_alike(replace(case, model=base()), start.folder / "adapter", keys, output)
    assert_peft_gives_the_merged_logits(case, base(), output)


@pytest.mark.usefixtures("exact_mean")
def test_it_quantizes_the_layers_that_transformers_does(tmp_path):
    case = records_case(tmp_path, "llama")
    config = BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True
    )
    theirs = AutoModelForCausalLM.from_pretrained(
        tmp_path / "model", quantization_config=config, device_map="cpu", dtype=torch.float32
    )
    ours = train(case.keys | QLORA | UNTRAINED, tmp_path / "out").weights()
    for name, weight in theirs.named_parameters():
        state = getattr(weight, "quant_state", None)
        expected = dequantize_4bit(weight.data, state) if state else weight.data
        torch.testing.assert_close(torch.from_numpy(ours[name]), expected, rtol=0, atol=0)


def test_an_adapter_is_evaluated_on_its_4_bit_base_if_asked(tmp_path):
    case = records_case(tmp_path, "llama")
    output = train(case.keys | QLORA | {"max_steps": 3}, tmp_path / "out")
    data = {"validation_file": case.keys["train_file"], "cache_dir": tmp_path / "cache"}
    merged = evaluate(data | {"model_name_or_path": output.folder})
    adapter = data | {"model_name_or_path": output.folder / "adapter"}
    assert evaluate(adapter | {"load_in_4bit": True}) == pytest.approx(merged, rel=1e-5)
    assert evaluate(adapter) != pytest.approx(merged, rel=1e-4)


def test_it_needs_lora(tmp_path):
    keys = records_case(tmp_path, "llama").keys | {"output_dir": tmp_path / "out"}
    assert "load_in_4bit is for LoRA" in run(keys | {"load_in_4bit": True}, expect=2).stderr

"""LoRA also trains the rows of tokens that the model has not learned, against PEFT."""

import json
from dataclasses import replace

import peft
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from support.agreement import STEPS
from support.faults import train_and_stop
from support.lora import adapter_of, assert_peft_gives_the_merged_logits, assert_peft_trains_alike
from support.outcomes import assert_identical_runs
from support.reference import pair_example, record_example
from support.runs import DEVICE, ON_STAND_IN, run, train
from support.small_cases import pairs_case, records_case, sentences
from support.small_models import END, save_small_model
from support.tiny import pair_rows, write_jsonl

pytestmark = pytest.mark.gpu

LORA = {"lora_rank": 8, "lora_target_modules": "all-linear"}
NEW_TOKENS = {"eos_token": "<end>", "additional_special_tokens": "<mark>"}
MOCK = pytest.param(
    "llama",
    ON_STAND_IN,
    marks=pytest.mark.skipif(DEVICE != "cpu", reason="no mock here"),
    id="stand_in",  # The kit has no stand-in, and leaves such tests out by name.
)


def marked(text):
    return text.replace(" fox", "<mark>")


@pytest.mark.parametrize(("family", "more"), [("llama", {}), ("gpt2", {}), ("bert", {}), MOCK])
def test_the_rows_of_new_tokens_train_as_in_peft(family, more, tmp_path):
    if family == "bert":
        case, tokens = pairs_case(tmp_path, family), {"additional_special_tokens": "<mark>"}
        rows = [row | {"a": marked(row["a"])} for row in pair_rows(43, 0)]
        write_jsonl(case.keys["train_file"], rows)
    else:
        texts = [marked(text) for text in sentences()]
        case, tokens = records_case(tmp_path, family, texts), NEW_TOKENS
    keys = case.keys | STEPS | LORA | tokens | more | {"max_grad_norm": 1e-3}
    start = train(keys | {"learning_rate": 0, "max_steps": 1}, tmp_path / "start")
    output = train(keys, tmp_path / "out")
    assert any(name.endswith("trainable_tokens_delta") for name in adapter_of(output))

    tokenizer = AutoTokenizer.from_pretrained(output.folder / "adapter")
    if family == "bert":
        examples = [pair_example(tokenizer, *row.values()) for row in rows]
    else:
        examples = [record_example(tokenizer, text) for text in texts]

    def base():
        model = type(case.model).from_pretrained(tmp_path / "model")
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        return model

    case = replace(case, model=base(), examples=examples)
    assert_peft_trains_alike(case, start.folder / "adapter", keys, output)
    assert_peft_gives_the_merged_logits(case, base(), output)


@pytest.mark.parametrize("named", [False, True], ids=["the folder's own", "eos_token"])
def test_a_model_learns_to_stop_with_an_end_token_that_it_never_saw(named, tmp_path):
    model = save_small_model(tmp_path / "model", "llama", spread=0.3)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "model")
    end = "~" if named else END
    end_id = tokenizer.convert_tokens_to_ids(end)
    with torch.no_grad():
        model.lm_head.weight[end_id] = model.lm_head.weight.mean(0) / 10
    model.save_pretrained(tmp_path / "model")
    rows = [{"q": "fox?", "a": "red"}, {"q": "ship?", "a": "blue"}]
    keys = {
        "model_name_or_path": tmp_path / "model",
        "train_file": write_jsonl(tmp_path / "qa.jsonl", rows),
    }
    keys |= LORA | {"prompt_column": "q", "response_column": "a", "eval_strategy": "no"}
    keys |= {"max_steps": 150, "learning_rate": 1e-2, "save_strategy": "no"}
    output = train(keys | {"eos_token": end if named else None}, tmp_path / "out")

    adapted = peft.AutoPeftModelForCausalLM.from_pretrained(output.folder / "adapter")
    for served in (adapted, AutoModelForCausalLM.from_pretrained(output.folder)):
        logits = served(**tokenizer("fox?red", return_tensors="pt")).logits
        assert logits[0, -1].softmax(0)[end_id] > 0.9
    using = {"model_name_or_path": output.folder / "adapter", "prompt": "ship?"}
    assert run(using, command="generate").stdout == "blue\n"


def test_trained_rows_resume_beside_weights_frozen_in_bf16(tmp_path):
    case = records_case(tmp_path, "llama", [marked(text) for text in sentences()])
    keys = case.keys | STEPS | LORA | NEW_TOKENS | {"frozen_dtype": "bfloat16", "max_steps": 6}
    train_and_stop(keys, tmp_path / "out", rows=3)
    resumed = train(keys, tmp_path / "out")
    assert_identical_runs(resumed, train(keys, tmp_path / "unbroken"))
    config = json.loads((resumed.folder / "adapter" / "adapter_config.json").read_text())
    assert set(config["trainable_token_indices"]) == {"model.embed_tokens", "lm_head"}

"""Twenty steps on chats and on preferences, against TRL's trainers."""

import numpy as np
import peft
import pytest
from safetensors.numpy import load_file

from support.agreement import (
    STEPS,
    WEIGHT_CHANGE_TOLERANCE,
    assert_close,
    assert_within,
    weights_of,
)
from support.chat_cases import chat_job, chat_rows, chat_tokenizer, preference_rows
from support.chats import trl_templates
from support.lora import adapter_of
from support.runs import train
from support.trl_runs import train_in_trl

pytestmark = pytest.mark.gpu

REWARDS = ["rewards/chosen", "rewards/rejected", "rewards/margins", "rewards/accuracies"]


def llama_3_tokenizer():
    """Its turns end with their end token, so TRL trains no line break after it."""
    return chat_tokenizer([trl_templates()["llama3"]])


def assert_same_log(output, log, keys):
    for key in keys:
        assert_close(key, output.series(key), [row[key] for row in log])
    norms = [row["grad_norm"] for row in log]
    np.testing.assert_allclose(output.series("grad_norm"), norms, rtol=1e-3)
    assert max(norms) > STEPS["max_grad_norm"], "clipping should be active"


def assert_same_change(start, ours, theirs):
    ours, theirs = ({name: x[name] - start[name] for name in start} for x in (ours, theirs))
    assert_within(WEIGHT_CHANGE_TOLERANCE, "weight changes", ours, theirs)


def assert_agrees(keys, folder, figures=(), **options):
    output = train(keys, folder / "out")
    model, log = train_in_trl(keys, folder / "trl", **options)
    assert_same_log(output, log, ["loss", *figures])
    start = load_file(keys["model_name_or_path"] / "model.safetensors")
    assert_same_change(start, output.weights(), weights_of(model))
    return output, log


def test_assistant_turns_agree_with_sft_trainer(tmp_path):
    keys = chat_job(tmp_path, chat_rows(), llama_3_tokenizer()) | STEPS
    assert_agrees(keys, tmp_path, assistant_only_loss=True)


def test_completions_agree_with_sft_trainer(tmp_path):
    rows = [
        {"prompt": row["messages"][:-1], "completion": row["messages"][-1:]} for row in chat_rows()
    ]
    assert_agrees(chat_job(tmp_path, rows) | STEPS | {"assistant_only_loss": False}, tmp_path)


@pytest.mark.parametrize(
    ("loss", "as_messages"),
    [("sigmoid", True), ("sigmoid", False), ("hinge", False), ("ipo", True)],
)
def test_dpo_agrees_with_dpo_trainer(loss, as_messages, tmp_path):
    keys = chat_job(tmp_path, preference_rows(as_messages=as_messages), llama_3_tokenizer()) | STEPS
    keys |= {"task": "dpo", "loss_type": loss, "beta": 0.3}
    output, log = assert_agrees(keys, tmp_path, REWARDS, loss_type=loss, beta=0.3)
    for key in ("logps/chosen", "logps/rejected"):
        np.testing.assert_allclose(output.series(key), [row[key] for row in log], rtol=1e-5)


def test_dpo_with_lora_agrees_with_dpo_trainer(tmp_path):
    keys = chat_job(tmp_path, preference_rows()) | STEPS | {"task": "dpo", "lora_rank": 4}
    start = train(keys | {"learning_rate": 0, "max_steps": 1}, tmp_path / "start")
    output = train(keys, tmp_path / "out")
    model, log = train_in_trl(keys, tmp_path / "trl", start.folder / "adapter")
    assert_same_log(output, log, ["loss", *REWARDS])
    theirs = {name: x.numpy() for name, x in peft.get_peft_model_state_dict(model).items()}
    assert_same_change(adapter_of(start), adapter_of(output), theirs)

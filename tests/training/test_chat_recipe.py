"""The README's chat model: the two shipped jobs on SmolLM2 and public data."""

import json
import os
import subprocess

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from support.programs import BUILD, ROOT
from support.runs import Output

QUESTION = "Who are you?"


@pytest.mark.skipif("LOCKSTEP_SLOW" not in os.environ, reason="slow; set LOCKSTEP_SLOW=1")
def test_it_answers_as_taught_and_then_learns_preferences(shared_data, tmp_path):
    def train(*arguments):
        result = subprocess.run(
            [BUILD / "train", *arguments], cwd=tmp_path, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    for name in ("sharegpt-identity.json", "alpaca-preferences.json"):
        (tmp_path / name).symlink_to(shared_data / "chat" / name)
    chats = json.loads((tmp_path / "sharegpt-identity.json").read_text())
    taught = {turn["value"] for chat in chats for turn in chat["conversations"][1::2]}

    train(ROOT / "configs/chat.yaml")
    answer = train("generate", "--model_name_or_path", "runs/chat", "--chat", "--prompt", QUESTION)
    assert "Vicuna" in answer
    assert answer.removesuffix("\n") in taught

    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "runs/chat")
    model = AutoModelForCausalLM.from_pretrained(tmp_path / "runs/chat", dtype=torch.float32)
    inputs = tokenizer.apply_chat_template(
        [{"role": "user", "content": QUESTION}], add_generation_prompt=True, return_tensors="pt"
    )
    ids = model.generate(**inputs, max_new_tokens=100)[0, inputs["input_ids"].shape[1] :]
    assert tokenizer.decode(ids) == answer.removesuffix("\n") + "<|im_end|>"

    train(ROOT / "configs/dpo.yaml")
    # At the start every pair is a tie, so the bar is chance.
    assert Output(tmp_path / "runs/dpo").series("eval_rewards/accuracies")[-1] > 0.7

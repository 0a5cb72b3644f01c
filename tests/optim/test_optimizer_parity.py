"""Optimizers and schedules against transformers, and the lossy options against fp32."""

import pytest
import torch
import transformers

from support.agreement import assert_steps_agree
from support.outcomes import require_devices
from support.runs import train
from support.small_cases import small_case
from support.tiny import tiny_job


@pytest.mark.gpu
@pytest.mark.parametrize("family", ["gpt2", "gpt_neo", "bert", "distilbert"])
def test_adafactor_agrees(tmp_path, family):
    # Adafactor scales a tensor's update by its norm, so the noise in GPT-2's key bias reaches all
    # of c_attn.bias. There, transformers' eager and SDPA attention differ by 1% themselves.
    case = small_case(tmp_path, family)
    assert_steps_agree(case, tmp_path, excepted=(".c_attn.bias",), optim="adafactor")


@pytest.mark.gpu
def test_adamw_follows_its_betas_and_epsilon(tmp_path):
    keys = {"adam_beta1": 0.7, "adam_beta2": 0.9, "adam_epsilon": 1e-4}
    assert_steps_agree(small_case(tmp_path, "gpt2"), tmp_path, **keys)


@pytest.mark.parametrize("optim", ["adamw_torch", "adafactor"])
def test_three_ranks_agree_with_one_pytorch_process(tmp_path, optim):
    require_devices(3)
    assert_steps_agree(small_case(tmp_path, "gpt_neo"), tmp_path, ranks=3, optim=optim)


@pytest.mark.parametrize(
    ("scheduler", "key", "warmup"),
    [
        ("linear", "warmup_steps", 0),
        ("linear", "warmup_steps", 4),
        ("linear", "warmup_steps", 100),
        ("linear", "warmup_ratio", 0.1),
        ("cosine", "warmup_steps", 0),
        ("cosine", "warmup_steps", 0.25),
        ("constant", "warmup_steps", 4),
        ("constant_with_warmup", "warmup_steps", 4),
    ],
)
def test_learning_rates_are_those_of_trainer(tmp_path, scheduler, key, warmup):
    keys = tiny_job("causal_lm", tmp_path) | {"lr_scheduler_type": scheduler, key: warmup}
    output = train(keys | {"num_train_epochs": 2.4, "eval_strategy": "no"}, tmp_path / "out")

    steps = 15  # 2.4 epochs of 6 steps, rounded up.
    arguments = transformers.TrainingArguments(tmp_path, use_cpu=True, warmup_steps=warmup)
    optimizer = torch.optim.SGD([torch.zeros(1)], keys["learning_rate"])
    warmup_steps = arguments.get_warmup_steps(steps)
    schedule = transformers.get_scheduler(scheduler, optimizer, warmup_steps, steps)
    expected = []
    for _ in range(steps):
        expected += schedule.get_last_lr()
        optimizer.step()
        schedule.step()
    assert output.series("learning_rate") == pytest.approx(expected, rel=1e-9, abs=0)


def train_on_plays(shared_data, folder, **keys):
    job = {
        "model_type": "gpt2",
        "config_overrides": "n_layer=2,n_embd=64,n_head=2,n_positions=64",
        "tokenizer_name": "bytes",
        "train_file": shared_data / "tinyshakespeare/input.txt",
        "max_eval_samples": 100,
        "max_steps": 200,
        "warmup_steps": 20,
        "learning_rate": 1e-3,  # At 3e-3 the loss spikes by chance, in fp32 too.
        "weight_decay": 0.1,
        "eval_on_start": True,
        "save_strategy": "no",
    }
    return train(job | keys, folder / "out")


@pytest.fixture(scope="module")
def in_fp32(shared_data, tmp_path_factory):
    output = train_on_plays(shared_data, tmp_path_factory.mktemp("fp32"))
    first, last = output.series("eval_loss")
    assert last < 3 < first  # Letter frequencies alone give 3.3.
    return output


@pytest.mark.gpu
@pytest.mark.parametrize("keys", [{"bf16": True}, {"fp16": True}, {"optim": "adamw_8bit"}], ids=str)
def test_fewer_bits_end_within_two_percent_of_fp32(tmp_path, shared_data, in_fp32, keys):
    output = train_on_plays(shared_data, tmp_path, **keys)
    loss, expected = output.series("eval_loss")[-1], in_fp32.series("eval_loss")[-1]
    print(f"eval_loss {loss:.5f} against {expected:.5f} in fp32: {loss / expected - 1:+.3%}")
    assert loss == pytest.approx(expected, rel=0.02)
    assert output.weight_bytes() != in_fp32.weight_bytes()

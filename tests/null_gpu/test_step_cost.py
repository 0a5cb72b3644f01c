"""What a steady-state step costs in launches, memory traffic and memory. Nothing is timed."""

from dataclasses import replace

import pytest

from bench.gpu_step_jobs import JOBS, step_lengths, write_job
from null_gpu.harness import STEADY_STEP, needs_null_gpu, steady_step
from support.tiny import tiny_job, tiny_llama_job

pytestmark = needs_null_gpu


def measure(job, folder, card="sm90"):
    return steady_step(write_job(job, folder, STEADY_STEP, zeros=True), folder, card)


@pytest.fixture(scope="module")
def qwen_step(tmp_path_factory):
    return measure(JOBS["qwen"], tmp_path_factory.mktemp("qwen"))


def test_launches_of_qwen(qwen_step):
    assert qwen_step.launches() <= 900


@pytest.mark.parametrize(("name", "limit"), [("gpt2", 450), ("minilm", 300)])
def test_launches_with_dropout(name, limit, tmp_path):
    step = measure(JOBS[name], tmp_path)
    assert step.launches() <= limit
    assert step.uncounted_launches() == 0


def test_launches_that_adafactor_adds(qwen_step, tmp_path):
    step = measure(JOBS["qwen"].with_keys(optim="adafactor"), tmp_path)
    assert step.launches() - qwen_step.launches() <= 300
    assert step.uncounted_launches() == 0


def test_traffic_of_the_blocks_outside_matmuls_and_attention(qwen_step):
    job = JOBS["qwen"]
    # A block's last token has no target, so it does not enter the model.
    tokens = sum(length - 1 for length in step_lengths(job, 1)[0])
    per_token = qwen_step.traffic("blocks", "elementwise") / tokens
    # SwiGLU alone moves 16 bytes per token and column, which shows that the counter sees it.
    swiglu = 16 * job.config["intermediate_size"] * job.config["num_hidden_layers"]
    assert swiglu < per_token <= 3.5e6
    assert qwen_step.uncounted_launches() == 0


def test_peak_memory_of_qwen(qwen_step):
    assert qwen_step.peak_allocated_bytes() <= 15.5 * 2**30


@pytest.mark.parametrize("task", ["causal_lm", "cross_encoder"])
@pytest.mark.parametrize(("card", "fp16"), [("sm90", False), ("sm75", False), ("sm75", True)])
def test_attention_with_dropout_makes_no_launch_per_sequence(task, card, fp16, tmp_path):
    keys = tiny_job(task, tmp_path, rows=32 * STEADY_STEP) | {"fp16": fp16}
    few, many = (
        steady_step(
            keys | {"global_batch_size": size, "per_device_train_batch_size": size}, tmp_path, card
        )
        for size in (4, 32)
    )
    assert few.launches() == many.launches()


def test_padded_attention_stays_within_32_bits_of_scores_in_a_call(tmp_path):
    # 16 heads on 6,000 tokens: three sequences have fewer than 2^31 scores, and four have more.
    keys = tiny_job("causal_lm", tmp_path) | {"train_file": tmp_path / "long.txt"}
    keys["train_file"].write_text("a" * 6001 * 4 * STEADY_STEP)
    keys |= {"config_overrides": "n_layer=1,n_embd=128,n_head=16,n_positions=6001"}
    keys |= {"block_size": 6001, "validation_file": None, "validation_split_percentage": 0}

    def forward_calls(size):
        kernels = steady_step(keys | {"global_batch_size": size}, tmp_path).counts("kernel")
        return sum(count for name, count in kernels.items() if "fmha_cutlassF" in name)

    assert (forward_calls(3), forward_calls(4)) == (1, 2)


def matmuls_per_layer(family, folder, **more_keys):
    """From two depths, so that the head and a special first or last layer cancel out."""
    keys = tiny_job("causal_lm", folder) if family == "gpt2" else tiny_llama_job(family, folder)
    depth = "n_layer" if family == "gpt2" else "num_hidden_layers"
    deeper = keys["config_overrides"].replace(f"{depth}=2", f"{depth}=4")
    keys |= {"bf16": True, **more_keys}
    shallow, deep = (steady_step(k, folder) for k in (keys, keys | {"config_overrides": deeper}))
    return (deep.products() - shallow.products()) / 2


@pytest.mark.parametrize("family", ["gpt2", "llama", "qwen2", "qwen3"])
def test_a_layer_has_four_matrices_and_recomputes_all_but_the_last(family, tmp_path):
    # QKV, the attention's output, gate and up, down: each forward, and for its two gradients.
    assert matmuls_per_layer(family, tmp_path) == 12
    assert matmuls_per_layer(family, tmp_path, gradient_checkpointing=True) == 12 + 3


def test_fp16_lora_holds_its_frozen_weights_in_half_precision(tmp_path):
    job = replace(JOBS["gpt2"], batch_size=1, block_size=16, bf16=False).with_keys(lora_rank=8)
    weights = 124_439_808
    full = measure(job, tmp_path, "sm75").peak_allocated_bytes()
    half = measure(job.with_keys(fp16=True), tmp_path, "sm75").peak_allocated_bytes()
    assert full > 4 * weights
    assert 2 * weights < half < 2.5 * weights

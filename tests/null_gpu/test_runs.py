"""Every kind of job trains, evaluates, saves, resumes and is used, on each GPU model.

The harness checks each command for refused calls and for contexts on GPUs that were not chosen.
"""

import itertools
import json
from typing import NamedTuple

import pytest

from null_gpu.harness import SLOW, needs_null_gpu, run_job
from support.chat_cases import chat_job, chat_rows, preference_rows
from support.outcomes import assert_whole_checkpoints
from support.rankings import list_rows, positive_rows, ranking_job, teacher_rows
from support.runs import Output
from support.small_models import DECODERS, SHAPES, save_small_model
from support.tiny import pair_rows, starting_from, tiny_job, write_jsonl

pytestmark = needs_null_gpu

STEPS, PAUSE = 8, 4
NEW_TOKENS = 3
HARDWARE = [
    *itertools.product(["sm75"], ["fp32", "fp16"]),
    *itertools.product(["sm86", "sm90"], ["fp32", "tf32", "bf16", "fp16"]),
]
OPTIMIZERS = ["adamw_torch", "adamw_8bit", "adafactor"]
EXTRAS = {
    "plain": {},
    "lora": {"lora_rank": 4, "lora_dropout": 0.1, "lora_target_modules": "all-linear"},
    "checkpointing": {"gradient_checkpointing": True},
    "lora+checkpointing": {"lora_rank": 3, "gradient_checkpointing": True},
}


class Case(NamedTuple):
    family: str
    hardware: tuple[str, str]
    optimizer: str
    ranks: int
    extra: str

    def __str__(self):
        return "-".join([self.family, *self.hardware, self.optimizer, str(self.ranks), self.extra])

    def pairs(self):
        """The pairs of settings to cover. The family is paired only with its attention kernel."""
        precision, is_decoder = self.hardware[1], self.family in DECODERS
        settings = (precision, is_decoder, self.optimizer, self.ranks, self.extra)
        special = [
            ("family", self.family, precision in ("bf16", "fp16")),
            ("card", self.hardware, is_decoder),
        ]
        return {*itertools.combinations(enumerate(settings), 2), *special}


def covering(cases):
    """Pairwise testing: a few cases that cover all the pairs, picked greedily."""
    left, chosen = {case: case.pairs() for case in cases}, []
    while any(left.values()):
        chosen.append(max(left, key=lambda case: len(left[case])))
        covered = left[chosen[-1]]
        left = {case: pairs - covered for case, pairs in left.items()}
    return chosen


ALL = [Case(*each) for each in itertools.product(SHAPES, HARDWARE, OPTIMIZERS, [1, 3], EXTRAS)]


def assert_steps_do_not_block(run, count, pauses=()):
    """A trace's step also has what came before it: the start-up, or a pause to evaluate."""
    for trace in run.traces:
        steps = trace.steps()
        assert len(steps) == count
        for index, step in enumerate(steps):
            assert step.products() > 0
            assert index in (0, *pauses) or not step.blocking_calls(), index


@pytest.mark.parametrize("case", ALL if SLOW else covering(ALL), ids=str)
def test_a_job_from_training_to_use(case, tmp_path):
    card, precision = case.hardware
    task = "causal_lm" if case.family in DECODERS else "cross_encoder"
    save_small_model(tmp_path / "model", case.family)
    keys = starting_from(tiny_job(task, tmp_path), tmp_path / "model") | EXTRAS[case.extra]
    keys |= {"optim": case.optimizer, "per_device_train_batch_size": 2}
    keys |= {"max_steps": STEPS, "eval_steps": PAUSE, "save_steps": PAUSE}
    keys |= {precision: True} if precision != "fp32" else {}
    if task == "causal_lm":
        keys |= {"sample_prompts": "the fox", "max_new_tokens": NEW_TOKENS}

    def run(more_keys, command="", ranks=case.ranks):
        return run_job(keys | more_keys, tmp_path, card, ranks, command)

    trained, output = run({}), Output(tmp_path / "run")
    assert_steps_do_not_block(trained, STEPS, [PAUSE])
    assert trained.traces[0].steps()[-1].counts("product")[precision] > 0
    assert [row["step"] for row in output.rows("eval_loss")] == [PAUSE, STEPS]
    assert output.checkpoints() == [PAUSE, STEPS]
    assert_whole_checkpoints(output)

    halfway = output.folder / f"checkpoint-{PAUSE}"
    resumed = run({"resume_from_checkpoint": halfway, "output_dir": tmp_path / "resumed"})
    assert_steps_do_not_block(resumed, STEPS - PAUSE)
    assert Output(tmp_path / "resumed").summary()["examples_seen"] == STEPS * 8

    saved = {"model_name_or_path": output.folder}
    assert "eval_loss" in json.loads(run(saved, "eval").stdout)
    if task == "causal_lm":
        text = run(saved | {"prompt": "the fox"}, "generate", ranks=1).stdout
        assert len(text.removesuffix("\n")) == NEW_TOKENS  # A token is a character.
    else:
        pairs = write_jsonl(tmp_path / "pairs.jsonl", pair_rows(7, 3))
        lines = run(saved | {"input_file": pairs}, "score").stdout.splitlines()
        assert [list(json.loads(line)) for line in lines] == [["score"]] * 7


@pytest.mark.parametrize(
    ("task", "ranks", "extra"),
    [
        ("causal_lm", 3, {"bf16": True}),
        ("dpo", 1, {"fp16": True, "loss": "ipo"} | EXTRAS["lora"]),
        ("dpo", 3, {"bf16": True, "shard_model": True}),
    ],
    ids=["chat", "dpo-lora", "dpo-sharded"],
)
def test_chats_and_preferences_from_training_to_use(task, ranks, extra, tmp_path):
    keys = chat_job(tmp_path, preference_rows(as_messages=True) if task == "dpo" else chat_rows())
    keys |= {"task": task, "validation_file": keys["train_file"], "max_steps": STEPS} | extra
    keys |= {"eval_strategy": "steps", "eval_steps": PAUSE}
    keys |= {"save_strategy": "steps", "save_steps": PAUSE}
    trained, output = run_job(keys, tmp_path, ranks=ranks), Output(tmp_path / "run")
    assert_steps_do_not_block(trained, STEPS, [PAUSE])
    assert output.checkpoints() == [PAUSE, STEPS]

    halfway = {"resume_from_checkpoint": output.folder / f"checkpoint-{PAUSE}"}
    resumed = run_job(keys | halfway | {"output_dir": tmp_path / "resumed"}, tmp_path, ranks=ranks)
    assert_steps_do_not_block(resumed, STEPS - PAUSE)

    asked = {"model_name_or_path": output.folder, "chat": True, "prompt": "the fox"}
    asked |= {"max_new_tokens": NEW_TOKENS}
    (trace,) = run_job(asked, tmp_path, command="generate").traces
    assert trace.products() > 0


@pytest.mark.parametrize(
    ("family", "rows", "keys"),
    [
        ("modernbert", list_rows(24), {"bf16": True, "shard_model": True}),
        ("qwen3", positive_rows(24, 1), {"fp16": True} | EXTRAS["lora"]),
        ("bert", list_rows(24), {"loss": "listnet"}),
        ("bert", teacher_rows(24, 2), {}),
    ],
    ids=["lambda", "multiple_negatives", "listnet", "margin_mse"],
)
def test_a_ranking_loss_does_not_block(family, rows, keys, tmp_path):
    job = ranking_job(tmp_path, rows, family) | keys | {"max_steps": 3}
    job |= {"test_file": job["train_file"], "output_dir": tmp_path / "run"}
    assert_steps_do_not_block(run_job(job, tmp_path, ranks=3 if "bf16" in keys else 1), 3)
    assert {"base_test_map", "test_map"} <= set(Output(tmp_path / "run").summary())


@pytest.mark.parametrize("task", ["causal_lm", "cross_encoder"])
def test_a_rank_without_examples_does_not_block(task, tmp_path):
    keys = tiny_job(task, tmp_path) | {"global_batch_size": 2, "max_steps": 3, "bf16": True}
    traces = run_job(keys, tmp_path, ranks=3).traces
    last_steps = [trace.steps()[2] for trace in traces]
    assert sorted("bf16" in step.counts("product") for step in last_steps) == [False, True, True]
    assert not any(step.blocking_calls() for step in last_steps)


@pytest.mark.parametrize("task", ["causal_lm", "cross_encoder"])
def test_the_reference_ops_run_too(task, tmp_path):
    keys = tiny_job(task, tmp_path) | {"reference_ops": True, "max_steps": 3, "bf16": True}
    (trace,) = run_job(keys, tmp_path).traces
    assert len(trace.steps()) == 3
    assert not [name for name in trace.counts("kernel") if "lockstep" in name]

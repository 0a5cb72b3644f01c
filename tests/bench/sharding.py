"""Measures what shard_model costs in speed, beside PyTorch's FSDP2, and what it saves in memory."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

from bench.harness import (
    Measurement,
    Setting,
    Steps,
    median_of,
    open_setting,
    option_parser,
    progress,
)
from bench.jobs import Job, timed_job
from bench.lockstep_side import measure_lockstep
from bench.report import print_report
from bench.trainer_side import measure_trainer

SHARDED = {"shard_model": True}
LLAMA_170M = {
    "model_name_or_path": "",
    "model_type": "llama",
    "tokenizer_name": "bytes",
    "config_overrides": "num_hidden_layers=15,hidden_size=1024,intermediate_size=2816,"
    "num_attention_heads=16,num_key_value_heads=4",
    "block_size": 128,
    "per_device_train_batch_size": 1,
}
METHOD = (
    "The sides of a job take turns, and each figure is the median of its runs. Peak MB is the"
    " largest rank's, loading and saving included. FSDP2 is `fully_shard` on each block, in a plain"
    " loop with fused AdamW. 170M is a Llama from scratch with 15 layers of width 1,024, a"
    " vocabulary of bytes, and 128 tokens a rank."
)


def compare(
    name: str, job: Job, ranks: int, steps: Steps, setting: Setting, runs: int
) -> Iterator[dict[str, object]]:
    sides: dict[str, Callable[[], Measurement]] = {
        "Lockstep": lambda: measure_lockstep(job, ranks, steps, setting),
        "with shard_model": lambda: measure_lockstep(
            job.with_flags(SHARDED), ranks, steps, setting
        ),
    }
    if job.keys()["model_name_or_path"]:
        sides["FSDP2"] = lambda: measure_trainer(
            job, ranks, steps, setting, compiled=False, module="bench.fsdp_rank"
        )
    results: dict[str, list[Measurement]] = {side: [] for side in sides}
    for _ in range(runs):
        for side, measure in sides.items():
            results[side].append(measure())
            progress(f"{name}, {side}: {results[side][-1].seconds / steps.timed:.3f} s/step")

    median = partial(median_of, results)
    for side in sides:
        seconds, peak = median(side, "seconds"), median(side, "peak_memory_mb")
        yield {
            "Job": name,
            "Ranks": ranks,
            "Side": side,
            "s/step": f"{seconds / steps.timed:.3f}",
            "Speed": f"{median('Lockstep', 'seconds') / seconds:.0%}",
            "Peak MB": f"{peak:,.0f} ({peak / median('Lockstep', 'peak_memory_mb'):.0%})",
        }


def parse_options() -> argparse.Namespace:
    parser = option_parser(__doc__)
    parser.add_argument("--jobs", nargs="+", choices=["blocks", "170M"], default=["blocks", "170M"])
    parser.add_argument("--runs", type=int, default=3, help="of each side; 3 by default")
    parser.add_argument("--steps", type=int, help="timed steps of each run, after its warm-up")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    steps = Steps(2, 4).chosen(options)
    with open_setting(options) as setting:
        blocks = timed_job("blocks", setting, steps)
        jobs = {"blocks": (blocks, 2), "170M": (blocks.with_flags(LLAMA_170M), 4)}
        rows = [
            row
            for name in options.jobs
            for row in compare(name, *jobs[name], steps, setting, options.runs)
        ]
        print_report(setting, rows, [METHOD, f"blocks has {blocks.model_origin}; {steps}."])


if __name__ == "__main__":
    main()

"""Times chat and DPO training beside TRL, and preparing chats beside apply_chat_template."""

import argparse
import json
import os
import statistics
import time
from typing import Any

from transformers import AutoTokenizer

from bench.harness import (
    CORES,
    Setting,
    Steps,
    execute,
    open_setting,
    option_parser,
)
from bench.jobs import ONLY_STEPS, Job, reference_job
from bench.report import print_report, print_table
from bench.side_by_side import compare_training
from support.programs import BUILD, ROOT
from support.runs import flags
from support.tiny import write_jsonl

BATCH = 8
TRL = ("TRL", "bench.trl_rank")
ROLES = {"human": "user", "gpt": "assistant"}
METHOD = (
    "Both sides take the same batches of 8 in fp32, on one rank, without gradient checkpointing."
    " They take turns, and each figure is the median of its runs. Both compute DPO's reference"
    " before step 1, which counts in Start. Lockstep's time to prepare chats is a whole dry run,"
    " which also finds each turn's mask; apply_chat_template's is one call on chats in memory."
)
Row = dict[str, Any]


def identity_chats(setting: Setting) -> list[Row]:
    rows = json.loads((setting.data / "chat/sharegpt-identity.json").read_text())
    return [
        {
            "messages": [
                {"role": ROLES[m["from"]], "content": m["value"]} for m in row["conversations"]
            ]
        }
        for row in rows
    ]


def alpaca_preferences(setting: Setting) -> list[Row]:
    return [
        {
            "prompt": [
                {"role": "user", "content": f"{row['instruction']}\n{row['input']}".strip()}
            ],
            **{
                side: [{"role": "assistant", "content": row[side]}]
                for side in ("chosen", "rejected")
            },
        }
        for row in json.loads((setting.data / "chat/alpaca-preferences.json").read_text())
    ]


def chat_job(name: str, setting: Setting, steps: Steps) -> Job:
    """The shipped job on SmolLM2, with just the rows of its steps, in the layout that TRL reads."""
    rows = (identity_chats if name == "chat" else alpaca_preferences)(setting)
    count = BATCH * steps.total
    file = write_jsonl(setting.scratch / f"{name}.jsonl", rows[:: len(rows) // count][:count])
    base = reference_job("answers", setting)
    keys = {**base.flags, **ONLY_STEPS, "train_file": file, "max_steps": steps.total}
    keys |= {"per_device_train_batch_size": BATCH, "eval_on_start": False}
    return Job(ROOT / "configs" / f"{name}.yaml", keys, base.model_origin)


def compare_preparing(count: int, setting: Setting, runs: int) -> Row:
    model = reference_job("answers", setting).flags["model_name_or_path"]
    chats = identity_chats(setting)
    rows = [chats[i % len(chats)] for i in range(count)]
    keys = {
        "model_name_or_path": model,
        "train_file": write_jsonl(setting.scratch / "many.jsonl", rows),
    }
    keys |= {"dry_run": True, "threads": CORES, "devices": "cpu"}
    tokenizer: Any = AutoTokenizer.from_pretrained(str(model))
    ours, theirs = [], []
    for _ in range(runs):
        start = time.perf_counter()
        execute([BUILD / "train", *flags(keys)])
        middle = time.perf_counter()
        tokenizer.apply_chat_template([row["messages"] for row in rows])
        ours.append(middle - start)
        theirs.append(time.perf_counter() - middle)
    return {
        "Chats": f"{count:,}",
        "Lockstep, s": f"{statistics.median(ours):.2f}",
        "apply_chat_template, s": f"{statistics.median(theirs):.2f}",
        "Speed": f"{statistics.median(theirs) / statistics.median(ours):.1f}×",
    }


def parse_options() -> argparse.Namespace:
    parser = option_parser(__doc__)
    parser.add_argument("--jobs", nargs="*", choices=["chat", "dpo"], default=["chat", "dpo"])
    parser.add_argument(
        "--chats", nargs="*", type=int, default=[100_000, 200_000], help="to prepare"
    )
    parser.add_argument("--runs", type=int, default=3, help="of each side; 3 by default")
    parser.add_argument("--steps", type=int, help="timed steps of each run, after its warm-up")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    steps = Steps(1, 3).chosen(options)
    os.environ.update(TOKENIZERS_PARALLELISM="true", RAYON_NUM_THREADS=str(CORES))
    with open_setting(options) as setting:
        rows = [
            row
            for name in options.jobs
            for row in compare_training(
                name, chat_job(name, setting, steps), TRL, setting, steps, options.runs
            )
        ]
        if rows:
            print_table(rows)
        prepared = [compare_preparing(count, setting, options.runs) for count in options.chats]
        if prepared:
            print_report(setting, prepared, [METHOD, f"Training is {steps}."])


if __name__ == "__main__":
    main()

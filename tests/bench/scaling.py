"""Estimates a step's time on 8 to 512 GPUs from its bytes and FLOPs. It measures nothing."""

import argparse
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, fields

from bench.flops import Network, count_flops, read_network
from bench.harness import Setting, Steps, open_setting
from bench.jobs import timed_job
from bench.lockstep_side import launch
from bench.report import print_notes, print_table
from support.big_models import LLAMA_8B, LLAMA_70B, QLORA

JOBS = ["records", "blocks", "pairs"]
SAMPLED_STEPS = 50
FLOAT_BYTES = 4
BUCKET_BYTES = FLOAT_BYTES << 23  # As in src/training/loop/buckets.cpp.
# A gradient is read for its norm. AdamW then reads four floats and writes three.
OPTIMIZER_BYTES = 8 * FLOAT_BYTES

LARGE_PASSES = {"block_size": 2048, "per_device_train_batch_size": 4, "bf16": True}
LARGE_GPUS = [1, 8, 32, 128, 512]
MARKS = {"gradient_checkpointing": "C", "shard_model": "S"}
LARGE_METHOD = (
    "These are the estimates of `train plan` for a step of 4 blocks of 2,048 tokens on each GPU, in"
    " bf16: its time, and a GPU's memory. C marks gradient checkpointing, and S shard_model."
)

METHOD = [
    "This is an estimate from assumed rates. Nothing in it was measured on a GPU.",
    "A cell is the time of a step, and the speed of a GPU as a share of its speed alone. Each GPU"
    " adds a batch. MB is the size of the fp32 gradients, and of the weights.",
    "A ring reduce-scatters the gradients in buckets during the backward pass, except the"
    " embeddings', which are ready only at its end. The loss is all-reduced, each GPU updates its"
    " shard, and a ring all-gathers the weights; none of these overlaps anything.",
    "It leaves out stragglers, kernel launches and NCCL's algorithms other than the ring. A batch"
    " of a few hundred tokens does not reach the assumed rate of products, so its real step is"
    " longer, and a smaller part of it is communication.",
]


def assumed(default: float, meaning: str) -> float:
    return field(default=default, metadata={"meaning": meaning})


@dataclass(frozen=True)
class Cluster:
    gpus_per_node: float = assumed(8, "GPUs in a node")
    tflops: float = assumed(100, "TFLOP/s of needed products on a GPU, as in bf16")
    memory_rate: float = assumed(1500, "GB/s of a GPU's memory")
    link_rate: float = assumed(200, "GB/s from a GPU to the next in its node")
    network_rate: float = assumed(100, "GB/s from a node to the next")
    link_latency: float = assumed(1, "µs a hop within a node")
    network_latency: float = assumed(5, "µs a hop between nodes")

    def ring_seconds(self, size: float, gpus: int) -> float:
        """Of a reduce-scatter or an all-gather of so many bytes."""
        crossings = math.ceil(gpus / self.gpus_per_node) - 1
        rate = min(self.link_rate, self.network_rate) if crossings else self.link_rate
        latency = (gpus - 1 - crossings) * self.link_latency + crossings * self.network_latency
        transfer = size * (gpus - 1) / gpus / (rate * 1e9)
        return transfer + math.ceil(size / BUCKET_BYTES) * latency / 1e6

    def step_seconds(self, network: Network, flops: float, gpus: int) -> float:
        forward = flops / (self.tflops * 1e12) / 3
        size, last = FLOAT_BYTES * network.weights(), FLOAT_BYTES * network.embedding_weights
        backward = max(2 * forward, self.ring_seconds(size - last, gpus))
        reduction = self.ring_seconds(last, gpus) + 2 * self.ring_seconds(FLOAT_BYTES, gpus)
        update = OPTIMIZER_BYTES * network.weights() / gpus / (self.memory_rate * 1e9)
        return forward + backward + reduction + update + self.ring_seconds(size, gpus)


def estimate(
    name: str, cluster: Cluster, setting: Setting, options: argparse.Namespace
) -> Iterator[dict[str, object]]:
    from bench.examples import step_examples  # Takes seconds, which --help should not.

    keys = timed_job(name, setting, Steps(0, SAMPLED_STEPS)).keys()
    network = read_network(keys)
    steps = step_examples(keys, keys["per_device_train_batch_size"], SAMPLED_STEPS)
    seen = sum(example.tokens for step in steps for example in step)
    flops_per_token = count_flops(network, steps) / seen
    for tokens in [seen / SAMPLED_STEPS, *options.tokens]:
        flops = tokens * flops_per_token
        times = {gpus: cluster.step_seconds(network, flops, gpus) for gpus in [1, *options.gpus]}
        yield {
            "Job": name,
            "Tokens per GPU": f"{tokens:,.0f}",
            "GFLOP": f"{flops / 1e9:,.0f}",
            "MB": f"{FLOAT_BYTES * network.weights() / 2**20:,.0f}",
            **{
                f"{gpus} GPU{'s' * (gpus > 1)}": f"{1000 * time:,.1f} ms ({times[1] / time:.0%})"
                for gpus, time in times.items()
            },
        }


def plan_large_models(setting: Setting) -> Iterator[dict[str, object]]:
    for name, config in {"8B": LLAMA_8B, "70B": LLAMA_70B}.items():
        (setting.scratch / "config.json").write_text(json.dumps(config))
        for method, more in {"full": {}, "4-bit LoRA": QLORA}.items():
            keys = {"model_name_or_path": setting.scratch, **LARGE_PASSES, **more, "as_json": True}
            row: dict[str, object] = {"Model": f"Llama {name}, {method}"}
            for gpus in LARGE_GPUS:
                plan = json.loads(launch(["plan"], keys | {"gpus": f"{gpus}xH100"}, 1).stdout)
                marks = "".join(mark for key, mark in MARKS.items() if key in plan["settings"])
                cell = (
                    f"{plan['seconds_per_step']:.1f} s, {plan['memory_mb'] / 1024:.0f} GB {marks}"
                )
                row[f"{gpus} H100"] = cell.strip() if plan["fits"] else "does not fit"
            yield row


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS, help="from configs/")
    parser.add_argument("--gpus", type=int, nargs="+", default=[8, 32, 128, 512], help="in all")
    parser.add_argument(
        "--tokens", type=int, nargs="*", default=[16384], help="of a GPU's larger batches"
    )
    for rate in fields(Cluster):
        flag = "--" + rate.name.replace("_", "-")
        parser.add_argument(flag, type=float, default=rate.default, help=rate.metadata["meaning"])
    parser.add_argument("--small", action="store_true", help="tiny models")
    parser.set_defaults(device="cpu")
    options = parser.parse_args()
    rates = [getattr(options, rate.name) for rate in fields(Cluster)]
    if min([*options.gpus, *options.tokens, *rates]) <= 0:
        parser.error("counts, rates and latencies must be above 0")
    return options


def main() -> None:
    options = parse_options()
    values = {rate: getattr(options, rate.name) for rate in fields(Cluster)}
    cluster = Cluster(*values.values())
    with open_setting(options) as setting:
        rows = [row for name in options.jobs for row in estimate(name, cluster, setting, options)]
        large = list(plan_large_models(setting))
    print_table(rows)
    assumptions = (f"{value:g} {rate.metadata['meaning']}" for rate, value in values.items())
    print_notes([*METHOD, f"Assumed: {'; '.join(assumptions)}."])
    print_table(large)
    print_notes([LARGE_METHOD])


if __name__ == "__main__":
    main()

"""The throughput of a large fp32 matmul, on all ranks at once."""

import re
import sys

from bench.harness import execute, thread_limits
from bench.lockstep_side import launch


def doctor_rate(ranks: int, device: str) -> float:
    report = launch(["doctor"], {"devices": device}, ranks).stdout
    rate = re.search(r"^  matrix product +([\d.,]+) GFLOP/s per rank", report, re.MULTILINE)
    if not rate:
        raise ValueError(f"`train doctor` gave no matrix product's rate:\n{report}")
    return float(rate[1].replace(",", ""))


def torch_rate(ranks: int, device: str) -> float:
    command = [sys.executable, "-m", "bench.torch_product", ranks, device]
    return float(execute(command, thread_limits(ranks)).stdout)


def measure_ceilings(ranks: int, device: str) -> dict[str, float]:
    """In GFLOP/s per rank."""
    return {"torch.mm": torch_rate(ranks, device), "doctor": doctor_rate(ranks, device)}

"""Prints torch.mm's best GFLOP/s per rank, for the given number of ranks and kind of device."""

import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import torch

TRIALS = 4
PATIENCE_SECONDS = 120


def best_rate(rank: int, kind: str) -> float:
    on_gpu = kind == "cuda"
    size = 8192 if on_gpu else 2048
    left, right, result = torch.rand(3, size, size, device=f"cuda:{rank}" if on_gpu else "cpu")
    times = []
    for _ in range(TRIALS):
        together.wait(PATIENCE_SECONDS)
        start = time.perf_counter()
        torch.mm(left, right, out=result)
        result[0, 0].item()  # Waits for a GPU.
        times.append(time.perf_counter() - start)
    return 2 * size**3 / min(times) / 1e9


if __name__ == "__main__":
    ranks, device = int(sys.argv[1]), sys.argv[2]
    # Forked ranks inherit the barrier, and need not import torch again.
    context = multiprocessing.get_context("fork")
    together = context.Barrier(ranks)
    with ProcessPoolExecutor(ranks, context) as pool:
        print(statistics.mean(pool.map(best_rate, range(ranks), [device] * ranks)))

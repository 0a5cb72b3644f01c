"""Estimates a step's time on an H100 from what it launches. Nothing here is measured on a GPU."""

from bench.gpu_step_jobs import StepJob
from support.null_gpu import Trace

# The H100 SXM's dense peak rates, in FLOP/s and bytes/s.
PEAK = {"bf16": 989e12, "fp32": 67e12}
BANDWIDTH = 3.35e12
# Guesses at the share of those that kernels reach, and at the gap between two launches.
PRODUCT_SHARE, ATTENTION_SHARE, BANDWIDTH_SHARE = 0.7, 0.3, 0.85
LAUNCH_SECONDS = 2e-6

ASSUMPTIONS = (
    f"The estimate is no timing. It assumes an H100 SXM ({PEAK['bf16'] / 1e12:.0f} TFLOP/s in "
    f"bf16, {PEAK['fp32'] / 1e12:.0f} in fp32, {BANDWIDTH / 1e12} TB/s) on which products reach "
    f"{PRODUCT_SHARE:.0%} of the peak, attention {ATTENTION_SHARE:.0%}, and all else "
    f"{BANDWIDTH_SHARE:.0%} of the bandwidth with no help from the cache. Each launch adds "
    f"{LAUNCH_SECONDS * 1e6:.0f} µs. A step takes the longer of the GPU's and the host's time."
)


def attention_flops(job: StepJob, lengths: list[int]) -> float:
    """The trace cannot give these: the lengths that the kernels get are on the device."""
    config = job.model_config()
    pairs = sum(n * (n + 1) / 2 if job.block_size else n * n for n in lengths)
    # Two matmuls forward, and five backward, where the scores are recomputed.
    return 2 * 7 * pairs * float(config.hidden_size * config.num_hidden_layers)


def gpu_seconds(step: Trace, job: StepJob, lengths: list[int]) -> dict[str, float]:
    def moving(group: str) -> float:
        return step.traffic(group=group) / (BANDWIDTH * BANDWIDTH_SHARE)

    products = sum(event.amount / PEAK[event.name] for event in step.of("product"))
    attention = attention_flops(job, lengths) / PEAK["bf16" if job.bf16 else "fp32"]
    return {
        "products": max(products / PRODUCT_SHARE, moving("products")),
        "attention": max(attention / ATTENTION_SHARE, moving("attention")),
        "elementwise": moving("elementwise"),
        "launches": step.launches() * LAUNCH_SECONDS,
    }

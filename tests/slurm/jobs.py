"""A job that lasts long enough to be interrupted from outside."""

from pathlib import Path

from support.tiny import tiny_job


def slow_job(folder: Path, steps: int) -> dict[str, object]:
    """Few long steps, some 50 ms each: many short ones crawl on a loaded machine."""
    return tiny_job("causal_lm", folder, rows=100) | {
        "config_overrides": "n_layer=2,n_embd=128,n_head=2,n_positions=96",
        "global_batch_size": 48,
        "max_steps": steps,
        "eval_steps": 40,
        "save_steps": 40,
        "devices": "cpu",
        "threads": 1,
        "cache_dir": folder / "cache",
    }

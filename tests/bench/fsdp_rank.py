"""One rank of a plain loop over PyTorch's FSDP2, with the order and report of trainer_rank."""

import json
import sys
import time
from dataclasses import asdict
from pathlib import Path

import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from bench.harness import Measurement, Steps
from bench.trainer_parts import trainer_parts
from bench.trainer_rank import now, peak_memory_mb


def shard(model: torch.nn.Module, device: torch.device, ranks: int) -> None:
    mesh = init_device_mesh(device.type, (ranks,))
    for blocks in [module for module in model.modules() if isinstance(module, torch.nn.ModuleList)]:
        for block in blocks:
            fully_shard(block, mesh=mesh)
    fully_shard(model, mesh=mesh)


def main(folder: Path) -> None:
    order = json.loads((folder / "order.json").read_text())
    keys, steps, ranks = order["keys"], Steps(**order["steps"]), order["ranks"]
    device = torch.device(keys["devices"])
    torch.distributed.init_process_group("gloo" if device.type == "cpu" else "nccl")
    rank, size = torch.distributed.get_rank(), keys["per_device_train_batch_size"]
    parts = trainer_parts(keys)
    model = parts["model"].train()
    shard(model, device, ranks)
    optimizer = torch.optim.AdamW(
        model.parameters(), float(keys.get("learning_rate", 5e-5)), fused=True
    )

    tokens, losses, ends = [], [], []
    start_seconds = time.time() - order["launch_unix_time"]
    for step in range(steps.total):
        first = (step * ranks + rank) * size
        batch = parts["data_collator"](parts["train_dataset"][first : first + size])
        loss = model(**{name: x.to(device) for name, x in batch.items()}, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        tokens.append(int(batch["attention_mask"].sum()))
        losses.append(loss.item())
        ends.append(now(device))
    seconds, mean_loss = ends[-1] - ends[steps.warm_up - 1], sum(losses) / len(losses)
    figures = Measurement(tokens, seconds, mean_loss, peak_memory_mb(device), start_seconds)
    (folder / f"rank-{rank}.json").write_text(json.dumps(asdict(figures)))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Counts the matmul FLOPs that a step's result needs."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Example:
    tokens: int
    targets: int  # A language model's last tokens, or 1 for a pair.


@dataclass(frozen=True)
class Network:
    decoder: bool
    hidden: int
    query_width: int
    key_width: int
    mlp_weights: int  # Of one layer.
    head_weights: int
    tied_head: bool
    embedding_weights: int
    windows: list[int | None]  # For each layer, the most keys that a query sees.
    lora_rank: int  # Of adapters on queries and values. With 0, every weight trains.

    def weights(self) -> int:
        """Without biases and norms, which are a thousandth of them."""
        layer = 2 * self.hidden * (self.query_width + self.key_width) + self.mlp_weights
        head = 0 if self.tied_head else self.head_weights
        return self.embedding_weights + len(self.windows) * layer + head


def read_network(keys: Mapping[str, Any]) -> Network:
    config = json.loads((Path(keys["model_name_or_path"]) / "config.json").read_text())
    return describe(config, keys.get("lora_rank", 0))


def describe(config: Mapping[str, Any], lora_rank: int = 0) -> Network:
    family = config["model_type"]
    if family not in ("gpt2", "gpt_neo", "llama", "bert"):
        raise ValueError(f"there is no count of operations for model_type {family}")

    def first(*names: str) -> int:
        return next((int(config[name]) for name in names if config.get(name)), 0)

    hidden = first("hidden_size", "n_embd")
    heads = first("num_attention_heads", "num_heads", "n_head")
    head_size = first("head_dim") or hidden // heads
    intermediate = first("intermediate_size", "n_inner") or 4 * hidden
    layers = first("num_hidden_layers", "num_layers", "n_layer")
    kinds = config.get("attention_layers", ["global"] * layers)
    vocabulary, decoder = first("vocab_size"), family != "bert"
    positions = 0 if family == "llama" else first("max_position_embeddings", "n_positions")
    return Network(
        decoder=decoder,
        hidden=hidden,
        query_width=heads * head_size,
        key_width=(first("num_key_value_heads") or heads) * head_size,
        mlp_weights=(3 if family == "llama" else 2) * hidden * intermediate,
        head_weights=hidden * (vocabulary if decoder else hidden + 1),  # BERT has a pooler.
        tied_head=decoder and config.get("tie_word_embeddings", family != "llama"),
        embedding_weights=hidden * (vocabulary + positions),
        windows=[first("window_size") if kind == "local" else None for kind in kinds],
        lora_rank=lora_rank,
    )


def visible_pairs(network: Network, rows: int, queries: int, window: int | None) -> int:
    """A decoder's queries are its last rows."""
    if not network.decoder:
        return queries * rows
    return sum(min(row + 1, window or rows) for row in range(rows - queries, rows))


def example_flops(network: Network, example: Example) -> int:
    hidden, rank = network.hidden, network.lora_rank
    # A decoder's output for its last token has no target, so it is never needed.
    rows = example.tokens - 1 if network.decoder else example.tokens
    # A matrix takes one matmul forward, one for the input gradient, and one more unless frozen.
    uses = 2 if rank else 3
    products = uses * example.targets * network.head_weights
    for depth, window in enumerate(network.windows):
        # Of the rows that do not reach the head, the last layer needs only keys and values.
        queries = example.targets if depth == len(network.windows) - 1 else rows
        # Nothing below the first adapters trains, so that layer's input and keys need no gradient.
        spared = int(rank > 0 and depth == 0)
        projections = hidden * (queries * network.query_width + 2 * rows * network.key_width)
        products += (uses - spared) * projections
        products += uses * queries * (network.query_width * hidden + network.mlp_weights)
        # The two attention matmuls (QK^T and PV), and two gradients for each.
        pairs = visible_pairs(network, rows, queries, window)
        products += (6 - spared) * pairs * network.query_width
        products += (3 - spared) * rank * hidden * (queries + rows)
        products += 3 * rank * (queries * network.query_width + rows * network.key_width)
    return 2 * products


def count_flops(network: Network, steps: Iterable[Iterable[Example]]) -> int:
    return sum(example_flops(network, example) for step in steps for example in step)

"""The shapes of models that are too large to download."""

from typing import Any

LLAMA_8B: dict[str, Any] = {
    "model_type": "llama",
    "vocab_size": 128256,
    "num_hidden_layers": 32,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
    "tie_word_embeddings": False,
    "dtype": "bfloat16",
}
LLAMA_70B = LLAMA_8B | {
    "num_hidden_layers": 80,
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_attention_heads": 64,
}
GEMMA_2B: dict[str, Any] = {"model_type": "gemma2", "dtype": "bfloat16"}  # transformers' defaults
QLORA = {"lora_rank": 8, "lora_target_modules": "all-linear", "load_in_4bit": True}

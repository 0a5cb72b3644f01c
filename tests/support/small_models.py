"""Small random models of every family, made and saved by transformers."""

import string
from pathlib import Path
from typing import Any

import torch
import transformers

from support.tiny import WORDS

END = "<|endoftext|>"
# Printable ASCII as byte-level BPE spells it. Without merges, a character is a token.
CHARACTERS = [*string.ascii_letters, *string.digits, *string.punctuation, "Ġ", "Ċ"]
PAIR_LENGTH = 48

ENCODER = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 56,
    "max_position_embeddings": PAIR_LENGTH,
}
ROBERTA = ENCODER | {"max_position_embeddings": PAIR_LENGTH + 2, "type_vocab_size": 1}
LLAMA = ENCODER | {"num_key_value_heads": 2, "max_position_embeddings": 96}
GEMMA = LLAMA | {"head_dim": 16, "query_pre_attn_scalar": 12, "sliding_window": 8}
SHAPES: dict[str, dict[str, Any]] = {
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 96},
    "gpt_neo": {
        "hidden_size": 32,
        "num_layers": 2,
        "num_heads": 4,
        "attention_types": [[["global", "local"], 1]],
        "window_size": 8,
        "max_position_embeddings": 96,
    },
    "llama": LLAMA,
    "mistral": LLAMA | {"sliding_window": 8},
    "qwen2": LLAMA | {"use_sliding_window": True, "sliding_window": 8, "max_window_layers": 1},
    "qwen3": LLAMA | {"head_dim": 16, "tie_word_embeddings": True},
    "gpt_neox": ENCODER | {"num_attention_heads": 2, "max_position_embeddings": 96},
    # Caps this low bend every score and logit.
    "gemma2": GEMMA | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
    "gemma3_text": GEMMA | {"sliding_window_pattern": 2},
    "phi3": LLAMA | {"sliding_window": 8, "pad_token_id": None},
    "bert": ENCODER,
    "roberta": ROBERTA,
    "xlm-roberta": ROBERTA,
    "distilbert": {
        "dim": 32,
        "n_layers": 2,
        "n_heads": 4,
        "hidden_dim": 56,
        "max_position_embeddings": PAIR_LENGTH,
    },
    "electra": ENCODER | {"embedding_size": 16},
    "camembert": ROBERTA,
    "modernbert": ENCODER
    | {"local_attention": 6, "classifier_pooling": "mean"}
    | {f"{role}_token_id": 2 for role in ["bos", "eos", "cls", "sep"]}
    | {"pad_token_id": 0},
}
DECODERS = ["gpt2", "gpt_neo", "llama", "mistral", "qwen2", "qwen3"]
DECODERS += ["gpt_neox", "gemma2", "gemma3_text", "phi3"]
ENCODERS = [family for family in SHAPES if family not in DECODERS]


def numbered(tokens: list[str]) -> dict[str, int]:
    return {token: index for index, token in enumerate(tokens)}


def small_tokenizer(family: str) -> Any:
    if family in DECODERS:
        return transformers.GPT2Tokenizer(vocab=numbered([*CHARACTERS, END]), merges=[])
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    if family == "roberta":
        vocabulary = numbered([*specials, *CHARACTERS])
        return transformers.RobertaTokenizer(vocabulary, [], model_max_length=PAIR_LENGTH)
    if family in ("xlm-roberta", "camembert"):
        pieces = [(piece, -1.0) for piece in [*specials, *(f"▁{word}" for word in WORDS)]]
        if family == "camembert":
            return transformers.CamembertTokenizer(vocab=pieces, model_max_length=PAIR_LENGTH)
        return transformers.XLMRobertaTokenizer(pieces, model_max_length=PAIR_LENGTH)
    vocabulary = numbered(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS])
    has_segments = family not in ("distilbert", "modernbert")
    kind = transformers.BertTokenizer if has_segments else transformers.DistilBertTokenizer
    return kind(vocabulary, model_max_length=PAIR_LENGTH)


def randomize(model: Any, spread: float) -> None:
    """Includes biases and norm weights, whose initial 0 and 1 would hide a mix-up."""
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for module in model.modules():
            for name, parameter in module.named_parameters(recurse=False):
                is_scale = type(module).__name__.endswith("Norm") and name == "weight"
                parameter.normal_(float(is_scale), spread, generator=generator)


def save_small_model(
    folder: Path,
    family: str,
    *,
    tokenizer: Any = None,
    auto_class: Any = None,
    spread: float = 0.15,
    **options: Any,
) -> Any:
    """Saves a model with its tokenizer, and returns it with dropout off. Options are its config."""
    tokenizer = small_tokenizer(family) if tokenizer is None else tokenizer
    settings = {"vocab_size": len(tokenizer), **SHAPES[family]}
    if family in DECODERS:
        settings["bos_token_id"] = settings["eos_token_id"] = tokenizer.eos_token_id
        auto_class = auto_class or transformers.AutoModelForCausalLM
    else:
        settings["num_labels"] = 1
        auto_class = auto_class or transformers.AutoModelForSequenceClassification
    config = transformers.AutoConfig.for_model(family, **settings | options)
    model = auto_class.from_config(config, attn_implementation="eager").eval()
    randomize(model, spread)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model

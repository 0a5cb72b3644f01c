"""The reference jobs' models: the real one where it downloads, else random weights of its shape."""

import json
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download

from bench.harness import CACHE, Setting, progress

# The folder of the data sets that has each job's config and tokenizer.
TEMPLATES = {
    "records": "gpt-neo-125m",
    "blocks": "gpt2",
    "pairs": "ms-marco-MiniLM-L6-v2",
    "answers": "gpt-neo-125m",
}
# The data sets have no Llama, so this is SmolLM2-135M's shape around GPT-Neo's tokenizer.
LLAMA = {
    "model_type": "llama",
    "vocab_size": 50257,
    "bos_token_id": 50256,
    "eos_token_id": 50256,
    "num_hidden_layers": 30,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "tie_word_embeddings": True,
}
GERMAN_VOCABULARY = 52000
END_TOKEN = "<|endoftext|>"


@dataclass(frozen=True)
class Shape:
    layers: int  # Even, as GPT-Neo's come in pairs.
    width: int

    def config(self, job: str) -> dict[str, object]:
        layers, width, heads = self.layers, self.width, max(self.width // 64, 2)
        if job == "blocks":
            return {"n_layer": layers, "n_embd": width, "n_head": heads}
        sizes = {"hidden_size": width, "intermediate_size": 4 * width}
        counts = {"num_hidden_layers": layers, "num_attention_heads": heads}
        if job == "pairs":
            return {**sizes, **counts}
        if job == "answers":
            return {**sizes, **counts, "num_key_value_heads": 1}
        return {
            **sizes,
            "num_layers": layers,
            "num_heads": heads,
            "attention_types": [[["global", "local"], layers // 2]],
            "attention_layers": ["global", "local"] * (layers // 2),
        }


TINY = Shape(layers=2, width=16)


@dataclass(frozen=True)
class Model:
    folder: Path
    origin: str


def find_model(job: str, hub_name: str, setting: Setting, shape: Shape | None = None) -> Model:
    """With a shape, a model of the job's family at that size."""
    if shape := TINY if setting.small else shape:
        size = f"{shape.layers} layers of width {shape.width}"
        return Model(random_model(job, setting.data, shape), f"random weights, {size}")
    if folder := download(hub_name):
        return Model(folder, f"`{hub_name}`")
    return Model(random_model(job, setting.data), f"random weights in the shape of `{hub_name}`")


def download(name: str) -> Path | None:
    for weights in ("model.safetensors", "pytorch_model.bin"):
        try:
            folder = Path(snapshot_download(name, allow_patterns=["*.json", "*.txt", weights]))
        except OSError as error:
            progress(f"{name} does not download ({type(error).__name__})")
            return None
        if (folder / weights).exists():
            return folder
    return None


def random_model(job: str, data: Path, shape: Shape | None = None) -> Path:
    folder = CACHE / (f"{job}-{shape.layers}x{shape.width}" if shape else job)
    if folder.exists():
        return folder
    progress(f"Writing {folder}")
    template = data / TEMPLATES[job]
    config = {**LLAMA} if job == "answers" else json.loads((template / "config.json").read_text())
    draft = Path(tempfile.mkdtemp(dir=CACHE))
    if job == "blocks":
        write_german_tokenizer(template, draft)
        config |= dict.fromkeys(["vocab_size", "bos_token_id", "eos_token_id"], GERMAN_VOCABULARY)
    else:
        for file in template.glob("*token*.json"):
            shutil.copyfile(file, draft / file.name)
    write_weights(job, config | (shape.config(job) if shape else {}), draft)
    return draft.rename(folder)


def write_german_tokenizer(gpt2: Path, folder: Path) -> None:
    """GPT-2's, filled up so that the end token's id is one past the last embedding row."""
    vocabulary = json.loads((gpt2 / "vocab.json").read_text())
    del vocabulary[END_TOKEN]
    vocabulary |= {f"<unused{i}>": i for i in range(len(vocabulary), GERMAN_VOCABULARY)}
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    shutil.copyfile(gpt2 / "merges.txt", folder / "merges.txt")
    special = dict.fromkeys(["bos_token", "eos_token", "unk_token"], END_TOKEN)
    (folder / "special_tokens_map.json").write_text(json.dumps(special))


def write_weights(job: str, values: dict[str, Any], folder: Path) -> None:
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSequenceClassification

    torch.manual_seed(0)
    config = AutoConfig.for_model(**values)
    family: Any = AutoModelForSequenceClassification if job == "pairs" else AutoModelForCausalLM
    model = family.from_config(config)
    if job == "blocks":
        config.save_pretrained(folder)
        torch.save(model.state_dict(), folder / "pytorch_model.bin")
    else:
        model.save_pretrained(folder)

"""A model with the weights that bitsandbytes computes with."""

import torch
from bitsandbytes.functional import dequantize_4bit, quantize_4bit
from transformers.pytorch_utils import Conv1D


def through_4_bits(weight: torch.Tensor) -> torch.Tensor:
    codes, state = quantize_4bit(weight.contiguous(), quant_type="nf4", compress_statistics=True)
    return dequantize_4bit(codes, state)


def dequantize_blocks(model: torch.nn.Module, dtype: torch.dtype = torch.float32) -> list[str]:
    """Changes the blocks' matrices, and returns their names."""
    names = []
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Linear | Conv1D) and any(map(str.isdigit, name.split("."))):
            weight = module.weight.data.t() if isinstance(module, Conv1D) else module.weight.data
            weight.copy_(through_4_bits(weight.to(dtype)))
            names.append(name + ".weight")
    return names

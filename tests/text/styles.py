"""Small tokenizers with the steps of published ones, trained here."""

import json
from collections.abc import Iterable
from typing import Any

from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    processors,
    trainers,
)
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre
from transformers import CamembertTokenizer

from support.programs import ROOT
from text.cases import CHAT_LOG, LLAMA_WORDS

PROSE = (ROOT / "docs/tokenizers.md").read_text() + CHAT_LOG


def trained(pre_tokenizer: Any, alphabet: Iterable[str] = ()) -> tuple[list[str], list[Any]]:
    """The vocabulary and merges of a BPE model."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer
    options = {"vocab_size": 700, "initial_alphabet": list(alphabet), "show_progress": False}
    tokenizer.train_from_iterator(PROSE.splitlines(), trainers.BpeTrainer(**options))
    model = json.loads(tokenizer.to_str())["model"]
    return sorted(model["vocab"], key=model["vocab"].get), [tuple(m) for m in model["merges"]]


def starting_with(token: str, tokenizer: Any) -> Any:
    special = [(token, tokenizer.token_to_id(token))]
    return processors.TemplateProcessing(f"{token} $A", f"{token} $A {token}:1 $B:1", special)


def sentencepiece_style(scheme: str | None = None, across_words: bool = False) -> Any:
    """Without a scheme, the normalizer marks the spaces, as in Llama 2."""
    tokens, merges = trained(pre.Metaspace(split=not across_words))
    special = ["<unk>", "<s>", "</s>"]
    runs = [("▁", "▁"), ("▁▁", "▁▁"), ("▁▁", "▁"), ("▁", "▁▁")]
    tokens = [*special, *(f"<0x{b:02X}>" for b in range(256)), *tokens, *map("".join, runs)]
    vocab = {token: i for i, token in enumerate(dict.fromkeys(tokens))}
    merges = list(dict.fromkeys(merges + runs))
    model = models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    tokenizer = Tokenizer(model)
    tokenizer.add_special_tokens(special)
    if scheme:
        tokenizer.pre_tokenizer = pre.Metaspace(prepend_scheme=scheme, split=False)
    else:
        tokenizer.normalizer = norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")])
    tokenizer.post_processor = starting_with("<s>", tokenizer)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    return tokenizer


def gemma() -> Any:
    """As in the real one, a single token has a space after its start."""
    spec = json.loads(sentencepiece_style().to_str())
    spec["model"]["vocab"]["e▁"] = len(spec["model"]["vocab"])
    spec["model"]["merges"].insert(0, ["e", "▁"])
    tokenizer = Tokenizer.from_str(json.dumps(spec))
    tokenizer.add_special_tokens(["<pad>", "<eos>", "<bos>", "<mask>"])
    tokenizer.normalizer = norm.Replace(" ", "▁")
    tokenizer.pre_tokenizer = pre.Split(" ", "merged_with_previous")
    tokenizer.post_processor = starting_with("<bos>", tokenizer)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps)
    return tokenizer


def phi3() -> Any:
    """Its added tokens swallow the spaces after them, and no text starts with BOS."""
    tokenizer = sentencepiece_style()
    ends = [AddedToken(name, rstrip=True, normalized=False) for name in ("<|im_end|>", "<|user|>")]
    tokenizer.add_special_tokens(["<|endoftext|>", *ends])
    tokenizer.post_processor = processors.TemplateProcessing("$A", "$A $B:1")
    return tokenizer


def camembert() -> Any:
    """As transformers 5 saves it. The published one has XLM-RoBERTa's steps."""
    pieces = json.loads(xlm_roberta().to_str())["model"]["vocab"]
    return CamembertTokenizer(vocab=list(map(tuple, pieces))).backend_tokenizer


def byte_level(words: str, special: list[str], ignore_merges: bool = False) -> Any:
    split = pre.Sequence([pre.Split(Regex(words), "isolated"), pre.ByteLevel(False, False, False)])
    tokens, merges = trained(split, pre.ByteLevel.alphabet())
    # Some tokens are left without a merge, so only `ignore_merges` finds them.
    vocab = {token: i for i, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocab, merges[:-100], ignore_merges=ignore_merges))
    tokenizer.add_special_tokens(special)
    tokenizer.pre_tokenizer = split
    tokenizer.post_processor = processors.ByteLevel(trim_offsets=False)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def llama3() -> Any:
    tokenizer = byte_level(LLAMA_WORDS, ["<|begin_of_text|>", "<|end_of_text|>"], True)
    template = starting_with("<|begin_of_text|>", tokenizer)
    tokenizer.post_processor = processors.Sequence([tokenizer.post_processor, template])
    return tokenizer


def qwen() -> Any:
    tokenizer = byte_level(LLAMA_WORDS.replace("{1,3}", ""), ["<|endoftext|>", "<|im_end|>"])
    tokenizer.normalizer = norm.NFC()
    return tokenizer


def gpt2() -> Any:
    tokens, merges = trained(pre.ByteLevel(add_prefix_space=False), pre.ByteLevel.alphabet())
    # GPT-2 splits two line breaks only before a word.
    vocab = {token: i for i, token in enumerate(dict.fromkeys([*tokens, "ĊĊ"]))}
    tokenizer = Tokenizer(models.BPE(vocab, list(dict.fromkeys([*merges, ("Ċ", "Ċ")]))))
    tokenizer.add_special_tokens(["<|endoftext|>"])
    tokenizer.pre_tokenizer = pre.ByteLevel(add_prefix_space=False)
    tokenizer.post_processor = processors.ByteLevel()
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def llama_with_eos() -> Any:
    tokenizer = sentencepiece_style("always")
    special = [(token, tokenizer.token_to_id(token)) for token in ("<s>", "</s>")]
    pair = "<s> $A </s> <s>:1 $B:1 </s>:1"
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", pair, special)
    return tokenizer


def xlm_roberta() -> Any:
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    tokens, _ = trained(pre.Metaspace())
    pieces = dict.fromkeys([*special, *tokens])
    # Uneven scores leave no two segmentations equally likely.
    scored = [(piece, -1 - (i + 1) ** 0.5 / 7) for i, piece in enumerate(pieces)]
    tokenizer = Tokenizer(models.Unigram(scored, special.index("<unk>")))
    tokenizer.add_special_tokens(special)
    tokenizer.normalizer = norm.NFKC()
    tokenizer.pre_tokenizer = pre.Metaspace()
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return tokenizer


def bert() -> Any:
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    tokens, _ = trained(pre.BertPreTokenizer())
    pieces = [*special, *tokens, *(f"##{token}" for token in tokens)]
    vocab = {piece: i for i, piece in enumerate(dict.fromkeys(pieces))}
    tokenizer = Tokenizer(models.WordPiece(vocab, unk_token="[UNK]"))
    tokenizer.add_special_tokens(special)
    tokenizer.normalizer = norm.BertNormalizer()
    tokenizer.pre_tokenizer = pre.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokenizer

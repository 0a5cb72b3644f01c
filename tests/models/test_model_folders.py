"""Model folders as users bring them, and the folders that `train` leaves."""

import json
import shutil
from fractions import Fraction

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

from support.agreement import assert_close, assert_first_step_agrees, weights_of
from support.reference import block_examples, language_model_loss, load_strictly
from support.runs import run, train
from support.small_cases import records_case, sentences, small_case
from support.small_models import CHARACTERS, DECODERS, END, numbered, small_tokenizer

WEIGHTS = "model.safetensors"
EMBEDDINGS = "transformer.wte.weight"
MATRIX = "transformer.h.1.mlp.c_fc.weight"
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 548105171\n"


def rewrite(folder, change):
    save_file(change(load_file(folder / WEIGHTS)), folder / WEIGHTS, {"format": "pt"})


def pickle_instead(folder, content, **options):
    (folder / WEIGHTS).unlink()
    torch.save(content, folder / "pytorch_model.bin", **options)


def in_fp16(model, folder):
    model.half().save_pretrained(folder)
    model.float()


def in_bf16(model, folder):
    model.bfloat16().save_pretrained(folder)
    model.float()


def in_shards(model, folder):
    (folder / WEIGHTS).unlink()
    model.save_pretrained(folder, max_shard_size="30KB")
    assert len(list(folder.glob("model-*.safetensors"))) > 2


def as_zipped_pickle(model, folder):
    pickle_instead(folder, model.state_dict())


def as_legacy_pickle(model, folder):
    pickle_instead(folder, model.state_dict(), _use_new_zipfile_serialization=False)


def as_the_first_gpt2(model, folder):
    """No `transformer.` prefix, and the causal masks beside the weights."""
    masks = {f"h.{layer}.attn.bias": torch.ones(1, 1, 96, 96).tril() for layer in range(2)}
    rewrite(folder, lambda _: model.transformer.state_dict() | masks)


@pytest.mark.parametrize(
    "store", [in_fp16, in_bf16, in_shards, as_zipped_pickle, as_legacy_pickle, as_the_first_gpt2]
)
def test_weights_load_in_every_form(tmp_path, store):
    case = records_case(tmp_path, "gpt2")
    store(case.model, tmp_path / "model")
    assert_first_step_agrees(case, tmp_path)


def test_the_first_berts_names_for_norms_load(tmp_path):
    def old(name):
        return name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")

    case = small_case(tmp_path, "bert")
    rewrite(tmp_path / "model", lambda weights: {old(name): weights[name] for name in weights})
    assert_first_step_agrees(case, tmp_path)


def test_a_stored_head_that_differs_stays_untied(tmp_path):
    case = records_case(tmp_path, "gpt2", tie_word_embeddings=False)
    config = tmp_path / "model" / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"tie_word_embeddings": True}))
    assert_first_step_agrees(case, tmp_path)


def drop_a_tensor(folder):
    rewrite(folder, lambda weights: {name: weights[name] for name in weights if name != MATRIX})


def transpose_a_tensor(folder):
    rewrite(folder, lambda weights: weights | {MATRIX: weights[MATRIX].T.contiguous()})


def drop_an_embedding_row(folder):
    rewrite(folder, lambda weights: weights | {EMBEDDINGS: weights[EMBEDDINGS][:-1]})


def leave_an_lfs_pointer(folder):
    (folder / WEIGHTS).write_text(LFS_POINTER)


def cut_the_file(folder):
    (folder / WEIGHTS).write_bytes((folder / WEIGHTS).read_bytes()[:-100])


def pickle_another_object(folder):
    pickle_instead(folder, load_file(folder / WEIGHTS) | {"share": Fraction(1, 3)})


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (drop_a_tensor, [WEIGHTS, MATRIX, "missing"]),
        (transpose_a_tensor, [MATRIX, "[128, 32]", "[32, 128]"]),
        (drop_an_embedding_row, [EMBEDDINGS, "[96, 32]", "[97, 32]"]),
        (leave_an_lfs_pointer, [WEIGHTS, "Git LFS"]),
        (cut_the_file, [WEIGHTS, "truncated"]),
        (pickle_another_object, ["pytorch_model.bin", "Fraction"]),
    ],
)
def test_damaged_weights_are_refused_before_anything_is_written(tmp_path, damage, words):
    case = records_case(tmp_path, "gpt2")
    damage(tmp_path / "model")
    result = run(case.keys | {"output_dir": tmp_path / "out"}, expect=2)
    assert [word for word in words if word not in result.stderr] == [], result.stderr
    assert not (tmp_path / "out").exists()


def test_damaged_weights_cost_no_earlier_run(tmp_path):
    def contents():
        return {path: path.read_bytes() for path in output.folder.rglob("*") if path.is_file()}

    keys = records_case(tmp_path, "gpt2").keys | {"max_steps": 1, "overwrite_output_dir": True}
    output = train(keys, tmp_path / "out")
    before = contents()
    drop_a_tensor(tmp_path / "model")
    train(keys, output.folder, expect=2)
    assert contents() == before


@pytest.mark.parametrize("lost", ["classifier.weight", "classifier.bias", "bert.pooler.dense.bias"])
def test_a_cross_encoder_that_lost_part_of_its_head_is_refused(tmp_path, lost):
    case = small_case(tmp_path, "bert")
    rewrite(tmp_path / "model", lambda weights: {k: v for k, v in weights.items() if k != lost})
    assert (
        f"{lost} is missing" in run(case.keys | {"output_dir": tmp_path / "out"}, expect=2).stderr
    )


NEW_TOKENS = {
    "bos_token": "<|startoftext|>",
    "eos_token": END,
    "pad_token": "<|pad|>",
    "additional_special_tokens": ["<|user|>"],
}


@pytest.mark.parametrize("tied", [True, False], ids=["tied", "untied"])
@pytest.mark.parametrize("family", DECODERS)
def test_new_tokens_start_at_the_mean_and_are_saved(tmp_path, family, tied):
    case = records_case(tmp_path, family, tie_word_embeddings=tied)
    output = train(case.keys | NEW_TOKENS | {"max_steps": 1, "learning_rate": 0}, tmp_path / "out")
    model = load_strictly(AutoModelForCausalLM, output.folder)
    tokenizer = AutoTokenizer.from_pretrained(output.folder)

    rows = case.model.config.vocab_size
    assert model.config.vocab_size == len(tokenizer) == rows + 3
    assert sorted(tokenizer("<|pad|><|user|>").input_ids) == [*range(rows, rows + 3)]
    for role in ("bos_token", "eos_token", "pad_token"):
        assert getattr(tokenizer, role) == NEW_TOKENS[role]
        for config in (model.config, model.generation_config):
            assert getattr(config, f"{role}_id") == getattr(tokenizer, f"{role}_id")
    assert (model.get_output_embeddings().weight is model.get_input_embeddings().weight) == tied
    before, after = weights_of(case.model), weights_of(model)
    table = next(iter(before))
    for name in [table] if tied else [table, list(before)[-1]]:
        np.testing.assert_array_equal(after[name][:rows], before[name])
        np.testing.assert_allclose(after[name][rows:], [before[name].mean(0)] * 3, atol=1e-7)


def test_another_tokenizer_without_a_decoder_keeps_the_models_end_token(tmp_path):
    case = records_case(tmp_path, "gpt2")
    tokenizer = small_tokenizer("gpt2")
    old = tokenizer.eos_token_id
    tokenizer.add_special_tokens({"eos_token": "<|end|>"})
    tokenizer.save_pretrained(tmp_path / "other")
    file = tmp_path / "other" / "tokenizer.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"decoder": None}))
    keys = case.keys | {"tokenizer_name": tmp_path / "other", "max_steps": 1}
    saved = load_strictly(AutoModelForCausalLM, train(keys, tmp_path / "out").folder)
    assert saved.generation_config.eos_token_id == [old, tokenizer.eos_token_id]


def test_gemma_3s_image_token_gets_no_row(tmp_path):
    tokenizer = small_tokenizer("gemma3_text")
    rows = len(tokenizer)
    tokenizer.add_special_tokens({"additional_special_tokens": ["<image_soft_token>"]})
    case = records_case(tmp_path, "gemma3_text", tokenizer=tokenizer, vocab_size=rows)
    output = train(case.keys | {"max_steps": 1}, tmp_path / "out")
    saved = load_strictly(AutoModelForCausalLM, output.folder)
    assert saved.config.vocab_size == len(AutoTokenizer.from_pretrained(output.folder)) == rows


@pytest.mark.parametrize("family", ["phi3", "modernbert"])
def test_a_model_from_scratch_does_not_keep_its_familys_padding_id(tmp_path, family):
    keys = small_case(tmp_path, family).keys | {"model_name_or_path": None, "model_type": family}
    shape = "hidden_size=16,num_hidden_layers=2,num_attention_heads=2,intermediate_size=8"
    keys |= {"tokenizer_name": "bytes", "config_overrides": shape, "max_steps": 1}
    assert (
        AutoModel.from_pretrained(train(keys, tmp_path / "out").folder).config.pad_token_id is None
    )


def test_a_model_trained_with_new_tokens_gives_its_loss_in_transformers(tmp_path):
    texts = [f"<|user|>{text}" for text in sentences()]
    keys = records_case(tmp_path, "gpt_neo", texts).keys | NEW_TOKENS | {"learning_rate": 1e-2}
    keys |= {"validation_file": keys["train_file"], "eval_strategy": "epoch"}
    output = train(keys, tmp_path / "out")
    tokenizer = AutoTokenizer.from_pretrained(output.folder)
    encoded = [[*ids, tokenizer.eos_token_id] for ids in tokenizer(texts).input_ids]
    examples = [{"input_ids": ids, "labels": ids} for ids in encoded]
    expected = language_model_loss(load_strictly(AutoModelForCausalLM, output.folder), examples)
    assert_close("eval_loss", output.summary()["eval_loss"], expected)


@pytest.mark.filterwarnings("ignore:Deprecated in 0.9.0")  # From inside transformers.
def test_an_end_token_past_the_embeddings_gets_a_row(tmp_path):
    """Like dbmdz/german-gpt2: a pickle, and a vocabulary and merges without the EOS token."""
    vocabulary = numbered([*CHARACTERS, "th", "the"])
    case = records_case(tmp_path, "gpt2", vocab_size=len(vocabulary))
    folder = tmp_path / "old"
    folder.mkdir()
    shutil.copy(tmp_path / "model" / "config.json", folder)
    torch.save(case.model.state_dict(), folder / "pytorch_model.bin")
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    (folder / "merges.txt").write_text("#version: 0.2\nt h\nth e\n")
    text = END.join(sentences())
    (tmp_path / "chat.txt").write_text(text)

    keys = {"model_type": "gpt2-medium", "model_name_or_path": folder, "block_size": 64}
    keys |= {"train_file": tmp_path / "chat.txt", "validation_file": tmp_path / "chat.txt"}
    output = train(keys | {"do_train": True, "save_steps": -1}, tmp_path / "out")

    rows = len(vocabulary)
    assert f"grow from {rows} to {rows + 1} rows" in (output.folder / "train.log").read_text()
    tokenizer = AutoTokenizer.from_pretrained(output.folder)
    assert tokenizer(text).input_ids == AutoTokenizer.from_pretrained(folder)(text).input_ids
    model = load_strictly(AutoModelForCausalLM, output.folder)
    assert tokenizer.eos_token_id == model.config.eos_token_id == rows
    expected = language_model_loss(model, block_examples(tokenizer, text, 64))
    assert_close("eval_loss", output.summary()["eval_loss"], expected)

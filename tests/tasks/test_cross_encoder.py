"""Cross-encoders, from the folder that goes in to the scores of the one that comes out."""

import json

import numpy as np
import pytest
import transformers
from transformers import AutoTokenizer

from support.agreement import SLOW, assert_close, weights_of
from support.reference import load_strictly, logits_and_loss, pair_example
from support.runs import run, train
from support.scoring import evaluate, predicted_scores, score_lines, scores
from support.small_cases import pairs_case, sentences
from support.small_models import DECODERS, ENCODERS, save_small_model, small_tokenizer
from support.tiny import pair_rows, tiny_job, write_jsonl

# Some are longer than any small model's limit.
PAIRS = list(zip(sentences(50, 1, 40), sentences(50, 2, 40), strict=True))
BRIEFLY = {"max_steps": 3, "learning_rate": 1e-3, "dropout": None}
TANH = "torch.nn.modules.activation.Tanh"


def load_classifier(folder):
    return load_strictly(transformers.AutoModelForSequenceClassification, folder)


def assert_same_scores(model, folder, ranks=1):
    expected = predicted_scores(model, PAIRS)
    assert np.std(expected, axis=0).min() > 1e-3
    assert_close("scores", scores(model, PAIRS, folder, ranks), expected)


@pytest.mark.parametrize(
    ("family", "loss"),
    [*((family, "bce") for family in ENCODERS), ("bert", "mse"), ("bert", "cross_entropy")],
)
def test_sentence_transformers_gives_the_saved_models_scores(tmp_path, family, loss):
    output = train(pairs_case(tmp_path, family, loss).keys | BRIEFLY, tmp_path / "out")
    assert load_classifier(output.folder).config.model_type == family
    assert_same_scores(output.folder, tmp_path)


@pytest.mark.parametrize("family", DECODERS if SLOW else ["gpt2", "gemma3_text"])
def test_a_language_model_becomes_a_reranker_that_sentence_transformers_loads(tmp_path, family):
    case = pairs_case(tmp_path, family, auto_class=transformers.AutoModelForCausalLM)
    output = train(case.keys | BRIEFLY | {"learning_rate": 1e-2}, tmp_path / "out")
    assert "ForSequenceClassification" in load_classifier(output.folder).config.architectures[0]
    assert_same_scores(output.folder, tmp_path)
    unnamed = {"model_name_or_path": output.folder, "validation_file": case.keys["train_file"]}
    assert "eval_spearman" in evaluate(unnamed | {"cache_dir": tmp_path})


@pytest.mark.parametrize("pad_token_id", [None, 5])
def test_a_decoder_from_elsewhere_is_read_at_the_token_that_its_config_says(tmp_path, pad_token_id):
    """Reward models read an EOS token, which their tokenizers often pad with."""
    tokenizer = small_tokenizer("llama")
    tokenizer.pad_token = tokenizer.eos_token
    options = {"auto_class": transformers.AutoModelForSequenceClassification, "num_labels": 1}
    model = save_small_model(
        tmp_path, "llama", tokenizer=tokenizer, pad_token_id=pad_token_id, **options
    )
    pair = ("the fox", f"a dog{tokenizer.eos_token}")
    expected = model(**tokenizer(*pair, return_tensors="pt")).logits.sigmoid().item()
    assert_close("score", scores(tmp_path, [pair], tmp_path), [expected])


def test_scores_keep_the_inputs_order_on_three_ranks(tmp_path):
    save_small_model(tmp_path / "model", "bert")
    assert_same_scores(tmp_path / "model", tmp_path, ranks=3)


@pytest.mark.parametrize(
    "config",
    [
        {"sentence_transformers": {"activation_fn": "torch.nn.modules.linear.Identity"}},
        {"sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"},
    ],
    ids=["current", "legacy"],
)
def test_a_base_models_activation_holds_until_it_is_trained(tmp_path, config):
    case = pairs_case(tmp_path, "bert", **config)
    assert_same_scores(tmp_path / "model", tmp_path)
    output = train(case.keys | BRIEFLY, tmp_path / "out")
    assert_same_scores(output.folder, tmp_path)

    tokenizer = AutoTokenizer.from_pretrained(output.folder)
    examples = [pair_example(tokenizer, *pair, 0) for pair in PAIRS]
    logits, _ = logits_and_loss(load_classifier(output.folder), examples, "bce")
    assert_close("scores", scores(output.folder, PAIRS, tmp_path), logits[:, 0].sigmoid().tolist())


def test_an_unknown_activation_is_refused_for_scoring_and_replaced_by_training(tmp_path):
    case = pairs_case(tmp_path, "bert", sentence_transformers={"activation_fn": TANH})
    keys = case.keys | {"input_file": case.keys["train_file"]}
    assert "Tanh" in run(keys, command="score", expect=2).stderr
    assert_same_scores(train(case.keys | BRIEFLY, tmp_path / "out").folder, tmp_path)


@pytest.mark.parametrize(
    ("family", "base_limit", "max_length", "saved_limit"),
    [
        ("bert", 20, None, 20),
        ("bert", 20, 31, 31),
        ("bert", 512, 15, 15),
        ("roberta", int(1e30), None, 48),  # It has 50 positions, of which two are never used.
    ],
)
def test_the_saved_model_truncates_pairs_as_in_training(
    tmp_path, family, base_limit, max_length, saved_limit
):
    tokenizer = small_tokenizer(family)
    tokenizer.model_max_length = base_limit
    keys = pairs_case(tmp_path, family, tokenizer=tokenizer).keys | {"max_length": max_length}
    output = train(keys | BRIEFLY, tmp_path / "out")
    assert AutoTokenizer.from_pretrained(output.folder).model_max_length == saved_limit
    assert_same_scores(output.folder, tmp_path)


@pytest.mark.parametrize("kind", ["AutoModelForMaskedLM", *(["AutoModel"] if SLOW else [])])
@pytest.mark.parametrize("family", ENCODERS)
def test_a_plain_encoder_keeps_its_weights_and_gets_a_head(tmp_path, family, kind):
    case = pairs_case(tmp_path, family, auto_class=getattr(transformers, kind))
    output = train(case.keys | {"max_steps": 1, "learning_rate": 0}, tmp_path / "out")
    model = load_classifier(output.folder)
    transformers.set_seed(0)

    log = (output.folder / "train.log").read_text().splitlines()
    note = next(line for line in log if "new head" in line)
    # ModernBERT's classifier shares its first layers with the masked language model's head.
    before = weights_of(case.model) | weights_of(case.model.base_model)
    for name, tensor in weights_of(model).items():
        stored = before.get(name.removeprefix(f"{model.base_model_prefix}."))
        assert (name in note) == (stored is None)
        if stored is not None:
            np.testing.assert_array_equal(tensor, stored)
        elif name.endswith("bias"):
            assert not tensor.any()
        elif name == "head.norm.weight":
            assert (tensor == 1).all()
        else:
            fresh = weights_of(type(model)(model.config))[name]
            assert tensor.std() == pytest.approx(fresh.std(), rel=0.5)


def test_the_seed_decides_a_new_head(tmp_path):
    keys = pairs_case(tmp_path, "bert", auto_class=transformers.AutoModel).keys
    keys |= {"max_steps": 1, "learning_rate": 0}
    first, again, other = (
        train(keys | {"seed": seed}, tmp_path / name).weight_bytes()
        for name, seed in {"first": 1, "again": 1, "other": 2}.items()
    )
    assert first == again != other


def test_named_classes_are_learned_and_saved(tmp_path):
    classes = {"fox": "wild", "dog": "tame", "ship": "made"}
    words = [*classes] * 16
    rows = [
        {"a": a, "b": b, "label": classes[a]} for a, b in zip(words, sentences(48), strict=True)
    ]
    keys = pairs_case(tmp_path, "bert").keys | {"loss": None, "num_labels": 3}
    file = write_jsonl(keys["train_file"], rows)
    output = train(keys | {"max_steps": 80, "learning_rate": 5e-3}, tmp_path / "out")

    config = load_classifier(output.folder).config
    assert config.id2label == {0: "made", 1: "tame", 2: "wild"}
    assert config.label2id == {"made": 0, "tame": 1, "wild": 2}
    labels = [row["label"] for row in rows]
    predicted = predicted_scores(output.folder, [(row["a"], row["b"]) for row in rows]).argmax(1)
    assert [config.id2label[index] for index in predicted] == labels
    keys = {"model_name_or_path": output.folder, "input_file": file, "cache_dir": tmp_path}
    assert [line["label"] for line in score_lines(keys)] == labels


def test_a_classifier_keeps_the_order_of_its_classes(tmp_path):
    names = {0: "yes", 1: "perhaps", 2: "no"}
    case = pairs_case(tmp_path, "bert", "cross_entropy", id2label=names)
    rows = [json.loads(line) for line in case.keys["train_file"].read_text().splitlines()]
    write_jsonl(case.keys["train_file"], [row | {"label": names[row["label"]]} for row in rows])
    output = train(case.keys | {"max_steps": 1}, tmp_path / "out")
    _, loss = logits_and_loss(case.model, case.batches()[0], case.loss)
    assert_close("loss", output.series("loss"), [loss.item()])
    assert load_classifier(output.folder).config.id2label == names


def test_labels_are_mapped_from_their_range_and_refused_outside_it(tmp_path):
    case = pairs_case(tmp_path, "bert")
    rows = [row | {"label": 1 + 4 * row["label"]} for row in pair_rows(8, 0)]
    file = write_jsonl(case.keys["train_file"], rows)
    output = train(case.keys | {"label_range": [1, 5], "max_steps": 1}, tmp_path / "out")
    _, loss = logits_and_loss(case.model, case.batches()[0], case.loss)
    assert_close("loss", output.series("loss"), [loss.item()])

    rows[5]["label"] = 5.5
    write_jsonl(file, rows)
    result = run(case.keys | {"label_range": [1, 5], "output_dir": tmp_path / "no"}, expect=2)
    for part in (str(file), "line 6", "5.5", "label_range"):
        assert part in result.stderr
    assert not (tmp_path / "no").exists()


def assert_no_best_but_a_model(output):
    assert output.series("eval_spearman") == output.series("eval_pearson") == [None] * 3
    summary = output.summary()
    assert summary["best_step"] is summary["best_metric"] is summary["eval_spearman"] is None
    assert "spearman undefined" in (output.folder / "train.log").read_text()
    assert load_classifier(output.folder).config.num_labels == 1


def test_constant_labels_have_no_correlation(tmp_path):
    keys = tiny_job("cross_encoder", tmp_path)
    write_jsonl(keys["validation_file"], [row | {"label": 0.5} for row in pair_rows(10, 2)])
    assert_no_best_but_a_model(train(keys, tmp_path / "out"))


@pytest.fixture
def constant_model(tmp_path):
    """A job whose model gives every pair the same score."""
    case = pairs_case(tmp_path, "bert")
    case.model.classifier.weight.data.zero_()
    case.model.save_pretrained(tmp_path / "model")
    return case.keys | {"validation_file": case.keys["train_file"], "eval_strategy": "epoch"}


def test_constant_scores_have_no_correlation(tmp_path, constant_model):
    assert_no_best_but_a_model(train(constant_model | {"learning_rate": 0}, tmp_path / "out"))


@pytest.mark.parametrize("greater_is_better", [True, False])
def test_an_undefined_correlation_is_never_best(tmp_path, constant_model, greater_is_better):
    keys = {"eval_on_start": True, "greater_is_better": greater_is_better, "num_train_epochs": 1}
    output = train(constant_model | keys, tmp_path / "out")
    first, last = output.rows("eval_spearman")
    assert first["eval_spearman"] is None
    assert output.summary()["best_step"] == last["step"]


def test_final_scores_describe_the_saved_model(tmp_path):
    """The validation labels are the opposite of the training labels, so learning makes it worse."""
    keys = tiny_job("cross_encoder", tmp_path) | {"learning_rate": 5e-3, "num_train_epochs": 8}
    opposite = [row | {"label": 1 - row["label"]} for row in pair_rows(48, 1)]
    write_jsonl(keys["validation_file"], opposite)
    keys["test_file"] = write_jsonl(tmp_path / "test.jsonl", pair_rows(20, 3))
    output = train(keys, tmp_path / "out")
    summary = output.summary()
    assert summary["best_step"] < summary["steps"]

    saved = {"model_name_or_path": output.folder, "cache_dir": tmp_path}
    for prefix, key in {"eval": "validation", "test": "test", "train": "train"}.items():
        metrics = evaluate(saved | {"validation_file": keys[f"{key}_file"]})
        for name in ("loss", "pearson", "spearman"):
            assert summary[f"{prefix}_{name}"] == pytest.approx(metrics[f"eval_{name}"], abs=1e-6)
    assert abs(output.series("eval_spearman")[-1] - summary["eval_spearman"]) > 0.01


@pytest.mark.parametrize("family", ["gpt2", "bert", "roberta", "xlm-roberta"])
def test_tokenize_prints_the_ids_of_texts_and_pairs(tmp_path, family):
    save_small_model(tmp_path, family)
    tokenizer = AutoTokenizer.from_pretrained(tmp_path)
    file = write_jsonl(tmp_path / "lines.jsonl", [*sentences(5), *PAIRS])
    keys = {"model_name_or_path": tmp_path, "input_file": file, "max_length": 60}
    expected = tokenizer(sentences(5)).input_ids
    expected += tokenizer(PAIRS, truncation=True, max_length=60).input_ids
    assert [*map(json.loads, run(keys, command="tokenize").stdout.splitlines())] == expected

"""`task: text_classification` against transformers and scikit-learn."""

import html
import math

import pytest
import transformers
from sklearn.metrics import accuracy_score, confusion_matrix, f1_score

from support.agreement import assert_close, assert_steps_agree
from support.outcomes import the_error
from support.reference import Case
from support.runs import run, train
from support.scoring import evaluate, score_lines
from support.small_cases import plain_keys, sentences
from support.small_models import save_small_model
from support.tiny import write_jsonl

CLASSIFIER = transformers.AutoModelForSequenceClassification
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TASK = {"task": "text_classification"}


def job(folder, labels, family="bert", **config):
    """On a model that has no classifier, unless the config gives one."""
    plain = transformers.AutoModelForCausalLM if family == "qwen3" else transformers.AutoModel
    save_small_model(folder / "model", family, auto_class=CLASSIFIER if config else plain, **config)
    rows = [{"text": a, "label": b} for a, b in zip(sentences(len(labels)), labels, strict=True)]
    return plain_keys(folder / "model", write_jsonl(folder / "train.jsonl", rows)) | TASK


def classes_of(output):
    return list(transformers.AutoConfig.from_pretrained(output.folder).id2label.values())


def assert_scores_are_the_pipelines(model, texts, keys):
    lines = score_lines({"model_name_or_path": model} | keys)
    pipeline = transformers.pipeline("text-classification", str(model), device="cpu")
    expected = pipeline(texts, top_k=None, truncation=True, batch_size=4)
    assert [line["label"] for line in lines] == [row[0]["label"] for row in expected]
    assert_close("best", [line["score"] for line in lines], [row[0]["score"] for row in expected])
    for line, row in zip(lines, expected, strict=True):
        theirs = {one["label"]: one["score"] for one in row}
        assert line["probabilities"] == pytest.approx(theirs, abs=1e-5)
    return [line["label"] for line in lines]


@pytest.mark.gpu
def test_steps_agree_with_transformers(tmp_path):
    texts = sentences(most_words=70)
    labels = [len(text) % 3 for text in texts]
    model = save_small_model(tmp_path / "model", "roberta", num_labels=3)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "model")
    rows = [{"sentence": a, "label": b, "idx": 0} for a, b in zip(texts, labels, strict=True)]
    keys = plain_keys(tmp_path / "model", write_jsonl(tmp_path / "train.jsonl", rows)) | TASK
    ids = tokenizer(texts, truncation=True).input_ids
    examples = [{"input_ids": a, "labels": b} for a, b in zip(ids, labels, strict=True)]
    assert_steps_agree(Case(keys, model, examples, "cross_entropy"), tmp_path)


@pytest.mark.parametrize(
    ("family", "keys"), [("modernbert", {}), ("qwen3", {"lora_rank": 4, "shard_model": True})]
)
def test_classes_come_from_the_data_and_the_folder_serves_a_pipeline(family, keys, tmp_path):
    texts = sentences(60)
    labels = [["<b>short</b>", "medium", "long"][min(len(text) // 16, 2)] for text in texts]
    keys = job(tmp_path, labels, family) | keys | {"learning_rate": 5e-3, "eval_strategy": "epoch"}
    keys["validation_file"] = keys["train_file"]
    output = train(keys, tmp_path / "out", ranks=2)
    classes = classes_of(output)
    assert classes == sorted(set(labels))

    asked = {"input_file": keys["train_file"], "cache_dir": tmp_path}
    predicted = assert_scores_are_the_pipelines(output.folder, texts, asked)
    summary = output.summary()
    assert summary["metric_for_best_model"] == "accuracy"
    assert summary["eval_accuracy"] == pytest.approx(accuracy_score(labels, predicted))
    assert summary["eval_macro_f1"] == pytest.approx(f1_score(labels, predicted, average="macro"))
    assert summary["eval_loss"] < summary["base_eval_loss"]
    counts = summary["confusion_matrix"]["counts"]
    matrix = [[counts[actual].get(other, 0) for other in classes] for actual in classes]
    assert matrix == confusion_matrix(labels, predicted, labels=classes).tolist()
    page = (output.folder / "report.html").read_text()
    assert "Confusion matrix" in page
    assert "<b>short" not in page
    assert "<b>short" in html.unescape(page)

    unnamed = {"model_name_or_path": output.folder, "validation_file": keys["train_file"]}
    assert evaluate(unnamed | {"cache_dir": tmp_path})["eval_accuracy"] == summary["eval_accuracy"]


NAMED = {"num_labels": 3, "id2label": {0: "yes", 1: "perhaps", 2: "no"}}


@pytest.mark.parametrize(
    ("labels", "config", "keys", "classes", "is_new"),
    [
        ([10, 2, 1.0], {}, {}, ["1", "2", "10"], True),
        ([0, 2], {}, {"num_labels": 4}, ["0", "1", "2", "3"], True),
        ([True, False], {}, {}, ["false", "true"], True),
        (["No", "yes"], NAMED, {}, ["yes", "perhaps", "no"], False),
        ([2, 0, 1], NAMED, {}, ["yes", "perhaps", "no"], False),
        ([1, 0], NAMED, {}, ["0", "1"], True),
    ],
)
def test_which_classes_a_model_gets(labels, config, keys, classes, is_new, tmp_path):
    output = train(job(tmp_path, labels, **config) | keys | {"max_steps": 1}, tmp_path / "out")
    assert classes_of(output) == classes
    assert ("A new head" in (output.folder / "train.log").read_text()) == is_new


@pytest.mark.parametrize(
    ("labels", "held_out", "keys", "cause"),
    [
        (["a", "b"], "c", {}, "line 1: the label 'c' is not one of the classes 'a', 'b'"),
        ([1, 2], 0, {}, "line 1: the label 0 is not one of the classes '1', '2'"),
        ([0, 0.5], 0, {}, "line 2: the label 0.5 is not a class"),
        ([0, 1, -1], 0, {}, "line 3: the label -1 usually stands for no label"),
        (["[0]", "[0, 1]"], "[0]", {}, "a text can have only one class"),
        (["a", "a"], "a", {}, "only the class 'a'"),
        (["a", "b"], "a", {"num_labels": 3}, "has 2 classes"),
        (["a", "b"], "a", {"group_column": "text"}, "group_column is for task cross_encoder"),
    ],
)
def test_a_refusal_names_the_cause(labels, held_out, keys, cause, tmp_path):
    file = write_jsonl(tmp_path / "test.jsonl", [{"text": "the fox", "label": held_out}])
    keys = job(tmp_path, labels) | keys | {"test_file": file, "dry_run": True}
    assert cause in the_error(run(keys, expect=2).stderr)


def test_a_head_is_not_evaluated_on_other_classes(tmp_path):
    keys = job(tmp_path, ["a", "b", "c"], **NAMED)
    keys["validation_file"] = keys["train_file"]
    assert "is for the classes" in the_error(run(keys, command="eval", expect=2).stderr)


def test_an_id_or_a_labels_name_is_no_second_text(tmp_path):
    keys = {
        "model_name_or_path": job(tmp_path, ["yes"], **NAMED)["model_name_or_path"],
        "cache_dir": tmp_path,
    }
    rows = [{"text": "the fox", "label": 0, "label_text": "yes"}]
    tickets = write_jsonl(tmp_path / "tickets.jsonl", [{"ticket_id": "a", "text": "the fox"}])
    [line] = score_lines(keys | {"input_file": tickets})
    scores = evaluate(keys | {"validation_file": write_jsonl(tmp_path / "setfit.jsonl", rows)})
    assert scores["eval_loss"] == pytest.approx(-math.log(line["probabilities"]["yes"]), abs=1e-5)


@pytest.mark.hub
def test_a_classifier_from_elsewhere_scores_lines_with_no_key(tmp_path):
    texts = ["A gripping, tender film.", "", "Dull from start to end."]
    (tmp_path / "texts.txt").write_text("\n".join(texts) + "\n")
    keys = {"input_file": tmp_path / "texts.txt", "cache_dir": tmp_path}
    labels = assert_scores_are_the_pipelines(SST2, texts, keys)
    assert labels[::2] == ["POSITIVE", "NEGATIVE"]

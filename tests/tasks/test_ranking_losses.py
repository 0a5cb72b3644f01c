"""The ranking losses against sentence-transformers', and on any number of ranks."""

import itertools

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import CrossEncoder
from sentence_transformers.cross_encoder import losses
from sentence_transformers.cross_encoder.evaluation import CrossEncoderRerankingEvaluator

from support.agreement import (
    STEPS,
    WEIGHT_CHANGE_TOLERANCE,
    assert_close,
    assert_within,
    weights_of,
    without_key_biases,
)
from support.faults import train_and_stop
from support.outcomes import ON_ANY_RANKS, assert_identical_runs, log_of, require_devices
from support.rankings import as_pairs, list_rows, positive_rows, ranking_job, teacher_rows
from support.reference import trainer_optimizer
from support.runs import ON_STAND_IN, train
from support.scoring import evaluate, predicted_scores, scores
from support.tiny import pair_rows, write_jsonl

ROWS = 27  # An epoch ends with a short batch.
ALL_NEGATIVES = {"num_negatives": 1000}


def all_negatives(model):
    return losses.MultipleNegativesRankingLoss(model, num_negatives=None)


def weighted_bce(model):
    return losses.BinaryCrossEntropyLoss(model, pos_weight=torch.tensor(3.0))


# The rows, our keys, and sentence-transformers' loss. Where we name no loss, the layout decides.
CASES = {
    "pairs": (positive_rows(ROWS), ALL_NEGATIVES, all_negatives),
    # These are long enough to be truncated, each pair in its own way.
    "triplets": (positive_rows(ROWS, 2, most_words=50), ALL_NEGATIVES, all_negatives),
    "lambda": (list_rows(ROWS), {}, losses.LambdaLoss),
    "listnet": (list_rows(ROWS), {"loss": "listnet"}, losses.ListNetLoss),
    "ranknet": (list_rows(ROWS), {"loss": "ranknet"}, losses.RankNetLoss),
    "margins": (teacher_rows(ROWS, 2), {}, losses.MarginMSELoss),
    "teacher scores": (teacher_rows(ROWS, 3), {"loss": "margin_mse"}, losses.MarginMSELoss),
    "pos_weight": (pair_rows(ROWS, 0), {"pos_weight": 3}, weighted_bce),
}


def loss_of(loss, rows):
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    if "labels" in columns:
        labels = [torch.tensor(each) for each in columns.pop("labels")]
    else:
        labels = torch.tensor(columns.pop("label", []))
    return loss(list(columns.values()), labels)


def train_in_sentence_transformers(model, loss, rows, keys):
    optimizer = trainer_optimizer(model.model, keys)
    schedule = transformers.get_scheduler("linear", optimizer, 0, keys["max_steps"])
    batches = [rows[start : start + 8] for start in range(0, len(rows), 8)]
    series = {"loss": [], "grad_norm": []}
    for batch in itertools.islice(itertools.cycle(batches), keys["max_steps"]):
        optimizer.zero_grad()
        value = loss_of(loss, batch)
        value.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), keys["max_grad_norm"])
        optimizer.step()
        schedule.step()
        series["loss"].append(value.item())
        series["grad_norm"].append(norm.item())
    return series


def assert_agrees(name, folder, more_keys):
    rows, keys, make_loss = CASES[name]
    keys = ranking_job(folder, rows) | STEPS | keys | more_keys | {"output_dir": folder / "out"}
    output = train(keys, folder / "out")
    model = CrossEncoder(str(folder / "model"), device="cpu").eval()
    start = weights_of(model.model)
    expected = train_in_sentence_transformers(model, make_loss(model), rows, keys)
    assert_close("step losses", output.series("loss"), expected["loss"])
    np.testing.assert_allclose(output.series("grad_norm"), expected["grad_norm"], rtol=1e-3)

    def change(weights):
        # A bias that moves all of a query's scores alike has only rounding noise for a gradient.
        names = [name for name in weights if name != "classifier.bias"]
        return without_key_biases({name: weights[name] - start[name] for name in names})

    ours, theirs = change(output.weights()), change(weights_of(model.model))
    assert_within(WEIGHT_CHANGE_TOLERANCE, "weight changes", ours, theirs)
    pairs = [("the fox", "a dog sees the river"), ("old stone", "the ship")]
    assert_close(
        "scores", scores(output.folder, pairs, folder), predicted_scores(output.folder, pairs)
    )


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_a_loss_agrees_with_sentence_transformers(name, tmp_path):
    assert_agrees(name, tmp_path, {})


def test_lambda_agrees_on_the_stand_in(tmp_path):
    assert_agrees("lambda", tmp_path, ON_STAND_IN)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name", ["triplets", "lambda", "listnet", "ranknet", "margins", "pos_weight"]
)
def test_a_loss_is_the_same_on_any_ranks_with_dropout(name, tmp_path):
    require_devices(3)
    rows, keys, _ = CASES[name]
    job = ranking_job(tmp_path, rows) | keys | ON_ANY_RANKS | {"num_negatives": None}
    job |= {"dropout": 0.1, "shuffle": True, "learning_rate": 1e-3, "max_steps": 10}
    alone = train(job, tmp_path / "1")
    for ranks in (2, 3):
        shared = train(job, tmp_path / str(ranks), ranks)
        assert shared.series("tokens_seen") == alone.series("tokens_seen")
        for key in ("loss", "grad_norm"):
            assert shared.series(key) == pytest.approx(alone.series(key), rel=1e-4)


def test_in_batch_negatives_are_drawn_anew_each_epoch_and_alike_after_a_resume(tmp_path):
    job = ranking_job(tmp_path, positive_rows(8, 1)) | {"num_train_epochs": 30}
    job |= {"validation_file": job["train_file"], "eval_strategy": "steps", "eval_steps": 15}
    # Nothing else changes from one epoch to the next.
    drawn = train(job | {"learning_rate": 0}, tmp_path / "still").series("loss")
    assert len(set(drawn)) == len(drawn)

    model = CrossEncoder(str(tmp_path / "model"), device="cpu").eval()
    with torch.no_grad():
        loss = losses.MultipleNegativesRankingLoss(model)
        theirs = [loss_of(loss, positive_rows(8, 1)).item() for _ in range(60)]
    assert np.mean(drawn) == pytest.approx(np.mean(theirs), abs=np.std(theirs))

    train_and_stop(job, tmp_path / "resumed", rows=4)
    assert_identical_runs(train(job, tmp_path / "resumed"), train(job, tmp_path / "unbroken"))


def test_a_step_without_two_different_labels_is_no_failure(tmp_path):
    rows = list_rows(8, grades=(1,)) + list_rows(8)
    output = train(ranking_job(tmp_path, rows) | {"max_steps": 2}, tmp_path / "out")
    assert output.series("loss")[0] == 0 < output.series("loss")[1]
    assert output.summary()["skipped_steps"] == 0


def test_final_scores_stand_beside_the_base_models_also_after_a_resume(tmp_path):
    held_out = [
        row for row in list_rows(30, 1, (0, 1)) if 0 < sum(row["labels"]) < len(row["docs"])
    ]
    job = ranking_job(tmp_path, list_rows(ROWS)) | {"learning_rate": 1e-2, "eval_strategy": "epoch"}
    job["validation_file"] = write_jsonl(tmp_path / "validation.jsonl", held_out)
    job["test_file"] = job["train_file"]
    train_and_stop(job, tmp_path / "out", rows=3)
    # The same lists as pairs: the test data may change on resume, and its layout is its own.
    job["test_file"] = write_jsonl(tmp_path / "test.jsonl", as_pairs(held_out))
    output = train(job, tmp_path / "out")
    summary = output.summary()
    assert summary["metric_for_best_model"] == "ndcg@10"
    assert (
        log_of(output).count("The base model's eval scores") == 2
    )  # Before step 1, and at the end.

    samples = [
        {"query": row["query"]}
        | {
            kind: [
                text for text, label in zip(row["docs"], row["labels"], strict=True) if label == own
            ]
            for kind, own in [("positive", 1), ("negative", 0)]
        }
        for row in held_out
    ]
    for prefix, folder in [("base_", tmp_path / "model"), ("", output.folder)]:
        model = CrossEncoder(str(folder), device="cpu").eval()
        expected = CrossEncoderRerankingEvaluator(samples, write_csv=False)(model)
        expected["loss"] = loss_of(losses.LambdaLoss(model), held_out).item()
        for data, name in itertools.product(["eval", "test"], expected):
            assert summary[f"{prefix}{data}_{name}"] == pytest.approx(expected[name], abs=1e-5)
    assert "Base model" in (output.folder / "report.html").read_text()
    assert evaluate(job | {"model_name_or_path": output.folder})["eval_map"] == summary["eval_map"]


def test_pairs_without_negatives_are_scored_against_other_queries_positives(tmp_path):
    words = ["fox", "dog", "ship", "river", "stone", "red", "blue", "old"]
    job = ranking_job(tmp_path, [{"question": word, "answer": word} for word in words * 4])
    job |= {"validation_file": job["train_file"], "eval_strategy": "steps", "eval_steps": 150}
    job |= {"max_steps": 150, "learning_rate": 3e-3, "per_device_train_batch_size": 8}
    summary = train(job, tmp_path / "out").summary()
    assert summary["base_eval_mrr@10"] < 0.7
    assert summary["eval_mrr@10"] > 0.9


@pytest.mark.parametrize("rows", [list_rows(8), as_pairs(list_rows(8)), positive_rows(8, 2)])
def test_a_student_is_validated_on_data_without_a_teacher(rows, tmp_path):
    held_out = {"validation_file": write_jsonl(tmp_path / "held_out.jsonl", rows)}
    job = ranking_job(tmp_path, teacher_rows(8, 2)) | {"max_steps": 1, "eval_strategy": "epoch"}
    output = train(job | held_out, tmp_path / "out")
    saved = {"model_name_or_path": output.folder, "cache_dir": tmp_path, "loss": "listnet"}
    assert output.summary()["eval_map"] == evaluate(saved | held_out)["eval_map"]

"""The metrics of `train eval` against SciPy and scikit-learn on the scores of `train score`."""

import csv
import random
from collections import defaultdict

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics
from transformers import BertTokenizer

from support.runs import train
from support.scoring import evaluate, score_lines
from support.small_models import save_small_model
from support.tiny import pair_rows, tiny_job, write_jsonl

RANKING = ["mrr@10", "ndcg@10", "map", "recall@1", "recall@5", "recall@10"]
TREC_QA = {"pair_columns": ["qtext", "atext"], "label_column": "label", "group_column": "qtext"}
SICK = {"pair_columns": ["sentence_A", "sentence_B"]}


def read_table(path, **dialect):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, **dialect))


def read_sick(path):
    return read_table(path, delimiter="\t", quoting=csv.QUOTE_NONE)


def evaluate_and_score(folder, file, keys):
    keys = keys | {"task": "cross_encoder", "model_name_or_path": folder, "cache_dir": folder}
    return evaluate(keys | {"validation_file": file}), score_lines(keys | {"input_file": file})


def assert_metrics(ours, expected):
    print(f"error in metrics: {max(abs(ours[f'eval_{k}'] - v) for k, v in expected.items()):.1e}")
    expected = {f"eval_{name}": value for name, value in expected.items()}
    assert ours == pytest.approx(expected, abs=1e-6)


def query_metrics(labels, scores):
    relevant = labels >= 0.5
    ranked = relevant[np.lexsort((relevant, -scores))]  # Within a tie, the relevant come last.
    return {
        "mrr@10": 1 / (1 + ranked.argmax()) if ranked[:10].any() else 0,
        # scikit-learn refuses a single candidate; one more without gain, ranked last, adds nothing.
        "ndcg@10": metrics.ndcg_score([[*labels, 0]], [[*scores, -1]], k=10),
        "map": metrics.average_precision_score(relevant, scores),
        **{f"recall@{k}": ranked[:k].sum() / ranked.sum() for k in (1, 5, 10)},
    }


def one_label_metrics(queries, labels, scores):
    labels, scores = np.array(labels), np.array(scores)
    groups = defaultdict(list)
    for index, query in enumerate(queries):
        groups[query.strip()].append(index)
    each = [query_metrics(labels[g], scores[g]) for g in groups.values() if labels[g].max() >= 0.5]
    return {
        "samples": len(labels),
        "loss": -np.mean(labels * np.log(scores) + (1 - labels) * np.log1p(-scores)),
        "pearson": stats.pearsonr(scores, labels).statistic,
        "spearman": stats.spearmanr(scores, labels).statistic,
        **{name: np.mean([figures[name] for figures in each]) for name in RANKING},
    }


@pytest.fixture(scope="module")
def english(shared_data):
    return BertTokenizer.from_pretrained(shared_data / "bert-base-uncased")


@pytest.mark.parametrize("tied", [False, True], ids=["distinct", "tied"])
def test_ranking_metrics_agree_on_trec_qa(tmp_path, shared_data, english, tied):
    # The small tokenizer knows few words, so most answers look alike to it.
    save_small_model(tmp_path, "bert", tokenizer=None if tied else english)
    keys = TREC_QA | ({"max_length": 12, "per_device_eval_batch_size": 1} if tied else {})
    file = shared_data / "trecqa/dev.csv"
    ours, lines = evaluate_and_score(tmp_path, file, keys)

    rows, scores = read_table(file), [line["score"] for line in lines]
    queries, labels = [row["qtext"] for row in rows], [float(row["label"]) for row in rows]
    assert (len(set(zip(queries, scores, strict=True))) < len(rows) / 2) == tied
    assert_metrics(ours, one_label_metrics(queries, labels, scores))


def test_correlations_and_graded_gains_agree_on_sick(tmp_path, shared_data, english):
    """A query's rows are scattered over this file, and most labels are tied."""
    save_small_model(tmp_path, "bert", tokenizer=english)
    keys = SICK | {"label_column": "relatedness_score", "label_range": [1, 5]}
    file = shared_data / "sick/SICK_trial.txt"
    ours, lines = evaluate_and_score(tmp_path, file, keys | {"group_column": "sentence_A"})

    rows = read_sick(file)
    labels = [(float(row["relatedness_score"]) - 1) / 4 for row in rows]
    queries, scores = [row["sentence_A"] for row in rows], [line["score"] for line in lines]
    assert_metrics(ours, one_label_metrics(queries, labels, scores))


@pytest.mark.parametrize(("steps", "misses_a_class"), [(3, True), (500, False)])
def test_class_metrics_agree_on_sick(tmp_path, shared_data, steps, misses_a_class):
    file = shared_data / "sick/SICK_trial.txt"
    rows = read_sick(file)
    words = sorted({word for row in rows for word in row["sentence_B"].lower().split()})
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    tokenizer = BertTokenizer({token: index for index, token in enumerate(tokens)})
    save_small_model(tmp_path / "model", "bert", tokenizer=tokenizer, spread=0.05)
    columns = SICK | {"label_column": "entailment_judgment"}
    keys = {"task": "cross_encoder", "model_name_or_path": tmp_path / "model", "num_labels": 3}
    keys |= {"train_file": file, "eval_strategy": "no", "max_steps": steps, "learning_rate": 2e-3}
    output = train(keys | columns, tmp_path / "out")
    ours, lines = evaluate_and_score(output.folder, file, columns)

    actual = [row["entailment_judgment"] for row in rows]
    predicted = [line["label"] for line in lines]
    assert (set(predicted) != set(actual)) == misses_a_class
    chances = special.softmax([line["score"] for line in lines], axis=1)
    expected = {
        "samples": len(rows),
        "loss": metrics.log_loss(actual, chances),
        "accuracy": metrics.accuracy_score(actual, predicted),
        "macro_f1": metrics.f1_score(actual, predicted, average="macro", zero_division=0),
    }
    assert_metrics(ours, expected)


def job_that_reports(metric, folder):
    """Its validation labels are random, so the metric wanders."""
    if metric == "perplexity":
        return tiny_job("causal_lm", folder)
    keys = tiny_job("cross_encoder", folder)
    classes = 3 if metric in ("accuracy", "macro_f1") else 2
    draw = random.Random(0)
    for seed, key in enumerate(["train_file", "validation_file"]):
        rows = enumerate(pair_rows(160, seed))
        rows = [row | {"label": draw.randrange(classes), "query": i % 8} for i, row in rows]
        write_jsonl(keys[key], rows)
    return keys | ({"num_labels": 3} if classes == 3 else {"group_column": "query"})


@pytest.mark.parametrize(
    "metric", ["loss", "perplexity", "pearson", "spearman", "accuracy", "macro_f1", *RANKING]
)
def test_each_metric_can_choose_the_best_model(tmp_path, metric):
    keys = job_that_reports(metric, tmp_path) | {"metric_for_best_model": metric}
    keys |= {"max_steps": 12, "eval_steps": 2, "save_steps": 2, "save_total_limit": 0}
    keys |= {"learning_rate": 1e-2, "lr_scheduler_type": "constant"}
    output = train(keys, tmp_path / "out")

    values = {row["step"]: row[f"eval_{metric}"] for row in output.rows(f"eval_{metric}")}
    assert len(set(values.values())) > 1
    best = (min if metric in ("loss", "perplexity") else max)(values, key=values.get)
    summary = output.summary()
    assert (summary["best_step"], summary["best_metric"]) == (best, values[best])
    checkpoint = output.folder / f"checkpoint-{best}" / "model.safetensors"
    assert output.weight_bytes() == checkpoint.read_bytes()

"""A table gives the same examples however it is saved, for every task and layout."""

import datasets
import numpy as np
import pandas as pd
import pytest
from transformers import AutoConfig

from support.chat_cases import chat_job, chat_rows, chat_tokenizer, preference_rows, preview
from support.chats import CHATS, trl_templates
from support.rankings import list_rows, positive_rows
from support.runs import run, train
from support.scoring import evaluate, score_lines
from support.small_models import save_small_model
from support.tiny import pair_rows, text_rows, write_jsonl

TEXTS = [row["text"] for row in text_rows(6, 1)]
# The tools and the calls have different keys, which a table fills up with nulls.
TOOL_CHATS = [CHATS["tool_call"], CHATS["tools_unused"]]
TABLES = {
    "text": ("causal_lm", [{"id": i, "text": text} for i, text in enumerate([*TEXTS, None])]),
    "chats": ("causal_lm", chat_rows()[:6]),
    "tools": ("causal_lm", TOOL_CHATS),
    "alpaca": ("causal_lm", [{"instruction": t, "input": None, "output": t} for t in TEXTS]),
    "ids": ("causal_lm", [{"input_ids": [5, 6, i], "labels": [-100, 6, i]} for i in range(9)]),
    "preferences": ("dpo", preference_rows(as_messages=True)[:6]),
    "pairs": ("cross_encoder", pair_rows(6, 1)),
    "negatives": ("cross_encoder", positive_rows(6, negatives=2)),
    "lists": ("cross_encoder", list_rows(6, grades=(0, 1))),
    "classes": ("text_classification", [{"text": t, "label": t[0]} for t in TEXTS]),
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    chat_job(folder, [], chat_tokenizer([trl_templates()["qwen3"]]))
    save_small_model(folder / "bert", "bert")
    return folder


def saved_forms(rows, folder):
    pd.DataFrame(rows).to_parquet(folder / "pandas.parquet")
    dataset = datasets.Dataset.from_list(rows)
    dataset.to_parquet(folder / "datasets.parquet")
    dataset.save_to_disk(folder / "saved", num_shards=2)
    return [folder / name for name in ("pandas.parquet", "datasets.parquet", "saved")]


@pytest.mark.parametrize("name", TABLES)
def test_parquet_and_saved_folders_give_the_tokens_of_json_lines(name, models, tmp_path):
    task, rows = TABLES[name]
    model = models / ("model" if task in ("causal_lm", "dpo") else "bert")
    job = {"task": task, "model_name_or_path": model, "max_train_samples": 100}
    expected = preview(job | {"train_file": write_jsonl(tmp_path / "a.jsonl", rows)})
    assert len(expected) >= 2
    for path in saved_forms(rows, tmp_path):
        assert preview(job | {"train_file": path}) == expected, path.name


def test_datasets_json_feature_keeps_what_a_struct_would_change(models, tmp_path):
    rows = [CHATS["parallel_tool_calls"], CHATS["tool_call_as_text"]]
    job = {"model_name_or_path": models / "model"}
    file = write_jsonl(tmp_path / "a.jsonl", rows)
    features = datasets.Features({name: datasets.List(datasets.Json()) for name in rows[0]})
    dataset = datasets.Dataset.from_list(rows, features)
    dataset.to_parquet(tmp_path / "a.parquet")
    dataset.save_to_disk(tmp_path / "saved")
    expected = preview(job | {"train_file": file})
    for name in ("a.parquet", "saved"):
        assert preview(job | {"train_file": tmp_path / name}) == expected, name


def test_score_and_generate_read_parquet(models, tmp_path):
    rows = [{"query": t, "passage": t[::-1], "id": i} for i, t in enumerate(TEXTS)]
    chats = chat_rows()[:2]
    results = []
    for suffix in ("jsonl", "parquet"):
        for name, table in (("pairs", rows), ("chats", chats)):
            write_jsonl(tmp_path / f"{name}.jsonl", table)
            pd.DataFrame(table).to_parquet(tmp_path / f"{name}.parquet")
        scoring = {"model_name_or_path": models / "bert", "keep_columns": "id"}
        scoring |= {"input_file": tmp_path / f"pairs.{suffix}", "cache_dir": tmp_path}
        asking = {"model_name_or_path": models / "model", "max_new_tokens": 4}
        asking |= {"input_file": tmp_path / f"chats.{suffix}"}
        results.append((score_lines(scoring), run(asking, command="generate").stdout))
    assert results[0] == results[1]
    assert [line["id"] for line in results[1][0]] == list(range(6))


def test_ms_marcos_passages_are_named_with_a_dot(models, tmp_path):
    lists = list_rows(6, grades=(0, 1))
    job = {"task": "cross_encoder", "model_name_or_path": models / "bert"}
    expected = preview(job | {"train_file": write_jsonl(tmp_path / "flat.jsonl", lists)})
    rows = [
        {
            "query": row["query"],
            "passages": {"is_selected": row["labels"], "passage_text": row["docs"]},
        }
        for row in lists
    ]
    job |= {
        "pair_columns": ["query", "passages.passage_text"],
        "label_column": "passages.is_selected",
    }
    for path in (write_jsonl(tmp_path / "a.jsonl", rows), saved_forms(rows, tmp_path)[0]):
        assert preview(job | {"train_file": path}) == expected


def test_class_labels_name_the_classes_and_minus_one_is_skipped(models, tmp_path):
    def save(name, classes):
        labels = [classes.index("pos"), classes.index("neg"), -1]
        dataset = datasets.Dataset.from_dict({"text": TEXTS, "label": labels * 2})
        dataset.cast_column("label", datasets.ClassLabel(names=classes)).to_parquet(tmp_path / name)
        return tmp_path / name

    job = {"task": "text_classification", "model_name_or_path": models / "bert", "max_steps": 1}
    job |= {"train_file": save("a.parquet", ["pos", "neg"]), "eval_strategy": "no"}
    output = train(job, tmp_path / "out")
    assert output.summary()["examples_seen"] == 4
    assert AutoConfig.from_pretrained(output.folder).id2label == {0: "pos", 1: "neg"}
    flipped = save("b.parquet", ["neg", "pos"])
    scoring = {"model_name_or_path": output.folder, "cache_dir": tmp_path}
    losses = [
        evaluate(scoring | {"validation_file": file}) for file in (job["train_file"], flipped)
    ]
    assert losses[0] == losses[1]
    for both in ({"test_file": flipped}, {"train_file": [job["train_file"], flipped]}):
        assert "use one order in all" in run(job | both | {"dry_run": True}, expect=2).stderr


def test_padded_ids_are_within_the_limit_on_expansion(models, tmp_path):
    ids = np.zeros((6500, 2048), np.int32)
    ids[:, :40] = np.random.default_rng(0).integers(1, 300, (len(ids), 40))
    columns = {
        "input_ids": ids,
        "attention_mask": ids.clip(max=1),
        "labels": np.where(ids, ids, -100),
    }
    pd.DataFrame({name: list(rows) for name, rows in columns.items()}).to_parquet(
        tmp_path / "a.parquet"
    )
    job = {"model_name_or_path": models / "model", "train_file": tmp_path / "a.parquet"}
    assert preview(job)[0]["input_ids"] == list(ids[0, :40])

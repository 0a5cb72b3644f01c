"""Jobs whose sources have different layouts, and train_weights."""

import pandas as pd
import pytest

from support.chat_cases import chat_job, chat_rows, preference_rows, preview
from support.faults import train_and_stop
from support.outcomes import (
    assert_close_runs,
    assert_identical_runs,
    log_of,
    the_error,
    without_touching,
)
from support.rankings import list_rows, positive_rows, ranking_job
from support.runs import run, train
from support.tiny import text_rows, write_jsonl

TEXTS = [row["text"] for row in text_rows(12, 1)]
SCHEDULE = {"max_steps": 10, "global_batch_size": 8, "learning_rate": 1e-3, "dropout": 0.1}
SCHEDULE |= {"eval_strategy": "steps", "eval_steps": 5, "validation_split_percentage": 20}


def language_job(folder):
    job = chat_job(folder, chat_rows()[:9])
    pd.DataFrame({"instruction": TEXTS[:5], "output": TEXTS[5:10]}).to_parquet(folder / "b.parquet")
    plain = [{"prompt": text, "completion": " so"} for text in TEXTS[:5]]
    (folder / "d.txt").write_text("\n".join(TEXTS))
    others = [folder / "b.parquet", write_jsonl(folder / "c.jsonl", plain), folder / "d.txt"]
    files = [job["train_file"], *others]
    return job | {"train_file": files, "train_weights": [1, 4, 2, 1], "block_size": 32}


def preference_job(folder):
    job = chat_job(folder, preference_rows(as_messages=True)[:20]) | {"task": "dpo"}
    plain = write_jsonl(folder / "b.jsonl", preference_rows()[:5])
    return job | {"train_file": [job["train_file"], plain], "train_weights": [1, 1]}


def ranking_sources(folder):
    job = ranking_job(folder, positive_rows(20))
    triplets = write_jsonl(folder / "b.jsonl", positive_rows(5, negatives=1, seed=1))
    return job | {"train_file": [job["train_file"], triplets], "train_weights": [1, 1]}


def test_each_source_gives_what_it_gives_alone(tmp_path):
    job = language_job(tmp_path) | {"max_train_samples": 100, "eos_token": "<|im_end|>"}
    alone = job | {"train_weights": None, "block_size": None}
    *records, text = job["train_file"]
    expected = [row for file in records for row in preview(alone | {"train_file": file})]
    assert preview(alone | {"train_file": records}) == expected
    assert preview(job) == expected + preview(alone | {"train_file": text, "block_size": 32})


@pytest.mark.parametrize("make_job", [language_job, preference_job, ranking_sources])
def test_any_ranks_and_resuming_give_one_model(make_job, tmp_path):
    job = make_job(tmp_path) | SCHEDULE
    one = train(job, tmp_path / "1")
    assert one.series("epoch")[-1] > 2
    assert log_of(one).count("per epoch, from its") == len(job["train_file"])
    assert_close_runs(train(job, tmp_path / "3", ranks=3), one)

    stopped = train_and_stop(job, tmp_path / "resumed", rows=4)
    others = job | {"train_weights": [9, *job["train_weights"][1:]]}
    assert "train_weights" in the_error(without_touching(stopped.folder, others, expect=2))
    assert_identical_runs(train(job, stopped.folder), one)


def test_rankings_that_call_for_different_losses_need_one_named(tmp_path):
    job = ranking_sources(tmp_path) | {"dry_run": True}
    write_jsonl(job["train_file"][1], list_rows(5, grades=(0, 1)))
    assert "call for different losses; set `loss`" in the_error(run(job, expect=2).stderr)
    assert "multiple_negatives" in run(job | {"loss": "multiple_negatives"}).stdout


def test_without_weights_what_can_be_read_as_the_first_file_is(tmp_path):
    row = {"instruction": "a", "output": "b"}
    job = chat_job(tmp_path, [row])
    with_text = write_jsonl(tmp_path / "b.jsonl", [row | {"text": "a b"}])
    empty = write_jsonl(tmp_path / "c.jsonl", [])
    assert (
        preview(job | {"train_file": [empty, job["train_file"], empty, with_text]})
        == preview(job) * 2
    )


def test_a_repeated_query_is_not_its_own_negative(tmp_path):
    job = ranking_sources(tmp_path) | {"train_weights": [0, 1], "max_steps": 1}
    write_jsonl(job["train_file"][1], positive_rows(1))
    assert train(job, tmp_path / "out").series("loss") == [0]

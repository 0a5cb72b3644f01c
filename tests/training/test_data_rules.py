"""A run that release 0.1.0 began keeps its tokens, and a new run gets the corrected ones."""

import json
import shutil
import signal
from pathlib import Path

import pytest
from transformers import AutoTokenizer

from support.agreement import assert_close
from support.faults import METRICS_ROW, fault
from support.outcomes import log_of
from support.runs import Output, run
from support.scoring import predicted_scores, score_lines, scores

FIXTURES = Path(__file__).parent / "fixtures" / "data-rules-1"
RECORDED = json.loads((FIXTURES / "unbroken.json").read_text())
OLD_RULES = "those of release 0.1.0"

both_jobs = pytest.mark.parametrize("name", ["answers", "pairs"])


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES, tmp_path / "copy"))


def launch(name, keys=None, ranks=1, **options):
    keys = {"devices": "cpu", "cache_dir": "cache", "output_dir": name, **(keys or {})}
    run(keys, ranks, f"{name}.yaml", **options)
    return Output(Path(keys["output_dir"]))


def assert_old_result(name, output):
    assert output.series()[:4] == pytest.approx(RECORDED[name]["loss"][4:], rel=1e-4)
    assert OLD_RULES in log_of(output)


@both_jobs
def test_it_keeps_them_through_further_stops_and_when_it_is_extended(name):
    launch(name, env=fault("signal", METRICS_ROW, 1, signal.SIGUSR1), expect=75)
    assert_old_result(name, launch(name, ranks=2))
    assert "step 5/8" in log_of(launch(name))
    extended = launch(name, {"max_steps": 10, "resume_from_checkpoint": True})
    assert log_of(extended).count(OLD_RULES) == 3 and extended.summary()["steps"] == 10


@both_jobs
def test_it_keeps_them_in_another_folder_with_data_that_has_moved(name):
    Path(f"{name}.jsonl").rename("moved.jsonl")
    keys = {"train_file": "moved.jsonl", "resume_from_checkpoint": f"{name}/checkpoint-4"}
    assert_old_result(name, launch(name, keys | {"output_dir": "elsewhere"}))


@both_jobs
def test_a_run_that_starts_over_or_has_other_data_gets_the_new_ones(name):
    Path("llama/adapter_config.json").unlink()  # A new run would continue that adapter.
    new = launch(name, {"output_dir": "new"})
    assert new.series()[0] != pytest.approx(RECORDED[name]["loss"][0], rel=1e-3)
    shutil.copytree(name, "other")
    again = launch(name, {"resume_from_checkpoint": False, "overwrite_output_dir": True})
    assert again.series() == new.series()

    Path("longer.jsonl").write_text(Path(f"{name}.jsonl").read_text() * 2)
    keys = {"train_file": "longer.jsonl", "overwrite_output_dir": True, "output_dir": "other"}
    assert OLD_RULES not in log_of(launch(name, keys))


def test_a_model_that_was_trained_with_segment_ids_keeps_getting_them(tmp_path):
    pairs = [("the red fox", "a blue ship"), ("old stone", "the old river")]
    output = launch("pairs")
    assert "token_type_ids" in AutoTokenizer.from_pretrained(output.folder)("a", "fox")
    assert_close(
        "scores", scores(output.folder, pairs, tmp_path), predicted_scores(output.folder, pairs)
    )

    stored = FIXTURES / "pairs" / "checkpoint-4"
    repaired = shutil.copytree(stored, Path("repaired"))
    AutoTokenizer.from_pretrained(output.folder).save_pretrained(repaired)
    assert_close("scores", scores(stored, pairs, tmp_path), predicted_scores(repaired, pairs))


def test_a_job_whose_data_the_old_rules_refuse_is_new():
    Path("data/a/b").mkdir(parents=True)
    Path("pairs.jsonl").rename("data/a/b/pairs.jsonl")
    output = launch("pairs", {"train_file": "data/**/*.jsonl", "overwrite_output_dir": True}, 2)
    assert OLD_RULES not in log_of(output)


def test_a_model_that_learned_the_passage_first_is_scored_so():
    output = launch("pairs")
    rows = [json.loads(line) for line in Path("pairs.jsonl").read_text().splitlines()]
    keys = {"model_name_or_path": output.folder, "input_file": "pairs.jsonl", "cache_dir": "cache"}
    expected = predicted_scores(output.folder, [(row["passage"], row["question"]) for row in rows])
    assert_close("scores", [line["score"] for line in score_lines(keys)], expected)


def test_a_model_that_the_release_left_in_the_folder_gets_the_corrected_tokenizer():
    for file in Path("pairs/checkpoint-4").iterdir():
        shutil.copy(file, "pairs")
    launch("pairs", env=fault("signal", METRICS_ROW, 1, signal.SIGUSR1), expect=75)
    assert "token_type_ids" in AutoTokenizer.from_pretrained("pairs")("a", "fox")

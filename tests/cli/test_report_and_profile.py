"""What a run says about itself in report.html, and with `profile`."""

import html
import json
import re

import pytest

from support.faults import fault, running, train_and_stop
from support.outcomes import log_of
from support.runs import train
from support.tiny import tiny_job

PHASES = ["data", "forward", "backward", "communication wait", "optimizer"]
PROMPT = "<script>the red</script>"


def page_of(folder):
    return (folder / "report.html").read_text()


def test_the_report_shows_the_whole_of_a_resumed_run(tmp_path):
    job = tiny_job("causal_lm", tmp_path) | {"sample_prompts": PROMPT, "max_new_tokens": 5}
    stopped = train_and_stop(job, tmp_path / "out", rows=9)
    assert "stopped" in page_of(stopped.folder).lower()
    output = train(job, tmp_path / "out", 2)

    page = page_of(output.folder)
    samples = (output.folder / "samples.jsonl").read_text().splitlines()
    assert [json.loads(line)["step"] for line in samples] == [6, 12, 18]
    assert "<script" not in page
    assert html.unescape(page).count(PROMPT) >= 3
    for text in ["finished", "rank 1", "learning_rate: 0.001", "global batch", *PHASES]:
        assert text in page.lower()


def test_the_report_exists_during_the_run(tmp_path):
    job = tiny_job("causal_lm", tmp_path) | {"max_steps": 1_000_000}
    with running(job, tmp_path / "out") as started:
        started.wait_for_log("step 7/")
        assert "running" in page_of(tmp_path / "out").lower()


def test_a_profile_accounts_for_the_steps(tmp_path):
    output = train(tiny_job("cross_encoder", tmp_path) | {"profile": True}, tmp_path / "out", 2)
    lines = re.findall(r"a step on rank 0: (.*)", log_of(output))
    assert len(lines) == 18
    assert re.findall(r"(\w[a-z ]+) [\d.]+ ms", lines[0]) == PHASES

    first, second = output.summary()["seconds_by_rank"]
    assert list(first) == list(second) == [*PHASES, "evaluation", "saving"]
    for phase in PHASES:
        by_step = output.series("seconds_" + phase.replace(" ", "_"))
        assert min(by_step) > 0
        assert sum(by_step) == pytest.approx(first[phase], rel=1e-4)
    assert (
        sum(first[phase] for phase in PHASES)
        <= output.summary()["training_seconds"] + first["data"]
    )


def test_the_work_on_the_report_grows_no_faster_than_the_evaluations(tmp_path):
    job = tiny_job("causal_lm", tmp_path, held_out=1) | {"eval_steps": 1, "global_batch_size": 1}
    job |= {"save_strategy": "no", "load_best_model_at_end": False, "max_steps": 1000}
    watch = fault(
        "none", "@(rename */.report.html.partial|write */metrics.jsonl)", trace=tmp_path / "trace"
    )
    output = train(job, tmp_path / "out", env=watch)
    calls = (tmp_path / "trace").read_text().splitlines()
    # Each page reads the rows written so far. A page for each evaluation would read a million.
    pages = [index for index, call in enumerate(calls) if call.startswith("rename")]
    assert sum(index - number for number, index in enumerate(pages)) < 50 * len(
        output.rows("eval_loss")
    )
    assert len(pages) > 20 and "step 1,000 of 1,000" in (output.folder / "report.html").read_text()

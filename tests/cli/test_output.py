"""What a run prints and leaves in output_dir."""

import json
import math
import re
import socket

import pytest
import yaml

from support.outcomes import (
    assert_identical_runs,
    assert_whole_checkpoints,
    checkpoint,
    contents,
    log_of,
)
from support.runs import Output, run, train
from support.tiny import text_rows, tiny_job, write_jsonl


@pytest.fixture(scope="module", params=["causal_lm", "cross_encoder"])
def finished(request, tmp_path_factory):
    """A job with the default intervals, its output on two ranks, and what it printed."""
    folder = tmp_path_factory.mktemp("finished")
    job = tiny_job(request.param, folder) | {"cache_dir": folder / "cache"}
    job |= {"test_file": job["validation_file"], "output_dir": folder / "out"}
    return job, Output(folder / "out"), run(job, 2)


def test_the_folder_holds_the_best_model_and_two_checkpoints(finished):
    _, output, _ = finished
    model = {"config.json", "model.safetensors", "tokenizer_config.json"}
    records = {"job.yaml", "metrics.jsonl", "summary.json", "train.log", "runs"}
    assert model | records <= {path.name for path in output.folder.iterdir()}
    assert len(output.checkpoints()) == 2 and output.checkpoints()[-1] == 18
    assert_whole_checkpoints(output)
    best = checkpoint(output, output.summary()["best_step"])
    for name in model:
        assert (best.folder / name).read_bytes() == (output.folder / name).read_bytes()


def test_metrics_have_a_row_per_logged_step_and_per_evaluation(finished):
    job, output, _ = finished
    steps, evaluations = output.rows("loss"), output.rows("eval_loss")
    names = {"step", "epoch", "loss", "learning_rate", "grad_norm", "tokens_seen"}
    assert all(set(row) == names | {"tokens_per_second"} for row in steps)
    assert [row["step"] for row in steps] == [1, 10, 18]
    assert output.series("epoch") == pytest.approx([1 / 6, 10 / 6, 3])
    assert output.series("learning_rate") == pytest.approx([1e-3, 1e-3 / 2, 1e-3 / 18])
    assert [row["step"] for row in evaluations] == [6, 12, 18]
    for row in evaluations:
        if job["task"] == "causal_lm":
            assert row["eval_perplexity"] == pytest.approx(math.exp(row["eval_loss"]))
        else:
            assert abs(row["eval_pearson"]) <= 1 and abs(row["eval_spearman"]) <= 1


def test_a_logged_loss_is_the_mean_since_the_row_before(finished, tmp_path):
    job, output, _ = finished
    each = train(job, tmp_path / "out").series()
    means = [each[0], sum(each[1:10]) / 9, sum(each[10:]) / 8]
    assert output.series() == pytest.approx(means, rel=1e-4)


def test_the_summary_describes_the_run_and_the_saved_model(finished):
    job, output, _ = finished
    summary = output.summary()
    expected = {"status": "finished", "steps": 18, "ranks": 2, "device": "cpu"}
    expected |= {"global_batch_size": 8, "examples_seen": 144, "ranks_agreed": True}
    assert {key: summary[key] for key in expected} == expected
    assert summary["tokens_seen"] == output.series("tokens_seen")[-1]
    assert summary["tokens_per_second"] > 0 and 10 < summary["peak_memory_mb"] < 4000

    metric, choose = ("eval_loss", min) if job["task"] == "causal_lm" else ("eval_spearman", max)
    best = choose(output.rows(metric), key=lambda row: row[metric])
    assert (summary["best_step"], summary["best_metric"]) == (best["step"], best[metric])
    assert summary["eval_loss"] == best["eval_loss"] == pytest.approx(summary["test_loss"])


def test_eval_prints_one_object_for_a_checkpoint_on_any_ranks(finished):
    job, output, _ = finished
    keys = {key: job.get(key) for key in ("validation_file", "pair_columns", "label_column")}
    keys |= {"model_name_or_path": checkpoint(output, 18).folder, "cache_dir": job["cache_dir"]}
    printed = json.loads(run(keys, 3, "eval").stdout)
    last = output.rows("eval_loss")[-1]
    assert printed.pop("eval_samples") == 10
    assert printed | {"step": 18} == pytest.approx(last, rel=1e-5)


def test_the_log_goes_once_to_stderr_and_to_a_file(finished):
    _, output, printed = finished
    assert printed.stdout == ""
    for text in (printed.stderr, log_of(output)):
        assert text.count("Plan\n") == text.count("Finished in") == 1
        assert len(re.findall(r"step 10/18 .* loss .* tokens/s .* MB .* left", text)) == 1
        assert "WARNING" not in text and "\r" not in text and "\x1b" not in text


def test_tensorboard_reads_the_same_figures(finished):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    _, output, _ = finished
    events = EventAccumulator(str(output.folder / "runs")).Reload()
    for tag, key in (("train/loss", "loss"), ("eval/loss", "eval_loss")):
        read = {event.step: event.value for event in events.Scalars(tag)}
        assert read == pytest.approx({row["step"]: row[key] for row in output.rows(key)})


def test_the_saved_job_runs_again_as_it_is(finished, tmp_path):
    _, output, _ = finished
    saved = output.folder / "job.yaml"
    keys = yaml.safe_load(saved.read_text())
    assert (keys["seed"], keys["num_train_epochs"], keys["save_total_limit"]) == (42, 3, 2)
    assert keys.get("save_in_background") is None
    assert "already finished" in run({}, command=str(saved)).stderr
    run({"output_dir": tmp_path / "again"}, 2, str(saved))
    assert_identical_runs(Output(tmp_path / "again"), output)


def test_events_can_be_moved_or_turned_off(tmp_path):
    job = tiny_job("causal_lm", tmp_path) | {"max_steps": 1}
    train(job | {"logging_dir": tmp_path / "events"}, tmp_path / "moved")
    train(job | {"report_to": "none"}, tmp_path / "off")
    assert [path.parent for path in tmp_path.rglob("events.out.*")] == [tmp_path / "events"]


def test_a_dry_run_prints_the_plan_and_writes_nothing(tmp_path):
    job = tiny_job("causal_lm", tmp_path) | {"max_length": 30, "dry_run": True}
    write_jsonl(job["train_file"], [*text_rows(48, 1), {"text": ""}])
    before = contents(tmp_path)
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    stdout = run(job | {"output_dir": tmp_path / "out-{time}"}, 2, env=home).stdout
    assert contents(tmp_path) == before

    plan = dict(re.findall(r"^  (\S+(?: \S+)?) +(.*?)\r?$", stdout, re.MULTILINE))
    lengths = [len(row["text"]) + 1 for row in text_rows(48, 1)]
    tokens, cut = sum(min(n, 30) for n in lengths), sum(n > 30 for n in lengths)
    assert f"48 examples, {tokens:,} tokens, {cut} truncated to 30 tokens" in stdout
    assert all(f"{socket.gethostname()}, cpu, 1 thread " in plan[f"rank {r}"] for r in (0, 1))
    assert "MPI" in plan["back end"] and plan["precision"] == "fp32"
    assert plan["skipped"].startswith("1 record") and plan["steps"].startswith("18 (6 per epoch")
    assert "global batch 8 examples" in stdout and plan["same model"].startswith("yes")
    assert re.match(r"about \d+ MB per rank", plan["memory"])
    # GPT-2 with 257 tokens and 96 positions: the embeddings, two blocks and the last norm.
    assert f"{(257 + 96) * 32 + 2 * (12 * 32 * 32 + 13 * 32) + 2 * 32:,} parameters" in stdout

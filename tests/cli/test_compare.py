"""`train compare`."""

import json
import re
import shutil
import subprocess

import pytest

from support.faults import train_and_stop
from support.outcomes import contents, the_error
from support.programs import BUILD, ROOT
from support.runs import train
from support.tiny import text_rows, tiny_job, write_jsonl

NAME = "<script>alert(1)</script>\x1b"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    job = tiny_job("causal_lm", folder)
    train(job, folder / "slow")
    train(job | {"learning_rate": 0.01, "run_name": NAME}, folder / "fast")
    other = {"validation_file": write_jsonl(folder / "other.jsonl", text_rows(5, 9))}
    train_and_stop(job | other, folder / "stopped", rows=9)
    return folder


def compare(*arguments, cwd, expect=0):
    command = [BUILD / "train", "compare", *arguments]
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == expect, result.stderr
    return result


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def test_it_shows_the_keys_that_differ_the_scores_and_the_curves(runs, tmp_path):
    before = contents(runs)
    result = compare(runs / "slow", runs / "fast", cwd=tmp_path)
    assert contents(runs) == before
    assert "WARNING" not in result.stderr and "\x1b" not in result.stdout
    keys = re.search("Keys that differ\n(.*)\nScores", result.stdout, re.DOTALL)[1]
    assert keys.split() == ["learning_rate", "0.001", "0.01"]
    slow, fast = (summary(runs / name)["eval_loss"] for name in ("slow", "fast"))
    assert re.search(rf"eval_loss +{slow:.5g} +{fast:.5g} \(best\)\n", result.stdout)

    page = (tmp_path / "compare.html").read_text()
    assert "<script" not in page and "alert(1)" in page
    for key, points in (("loss", 18), ("eval_loss", 3)):
        curves = re.findall(rf'<g class="(r\d)" data-key="{key}">.*?class="curve" d="(.*?)"', page)
        assert [(run, path.count("L") + 1) for run, path in curves] == [
            ("r0", points),
            ("r1", points),
        ]


def test_json_has_the_same_and_an_unfinished_run_its_last_evaluation(runs, tmp_path):
    folders = [runs / name for name in ("fast", "stopped")]
    result = compare("--as_json", *folders, "--output_dir", "pages", cwd=tmp_path)
    found = json.loads(result.stdout)
    fast, stopped = found["runs"]
    assert (fast["name"], fast["status"], fast["steps"]) == (NAME, "finished", 18)
    assert fast["keys"].keys() == {"learning_rate", "validation_file"}
    assert fast["scores"]["eval_loss"] == summary(runs / "fast")["eval_loss"]
    rows = map(json.loads, (runs / "stopped" / "metrics.jsonl").read_text().splitlines())
    [last] = [row["eval_loss"] for row in rows if "eval_loss" in row]
    assert (stopped["status"], stopped["scores"]["eval_loss"]) == ("stopped", last)
    [warning] = found["warnings"]
    assert "need not be comparable" in warning and warning in result.stderr
    assert (tmp_path / found["page"]) == tmp_path / "pages" / "compare.html"


def test_no_score_is_the_best_on_other_validation_data(runs, tmp_path):
    assert "(best)" not in compare(runs / "fast", runs / "stopped", cwd=tmp_path).stdout


def test_a_run_of_the_first_release_is_compared(runs, tmp_path):
    old = ROOT / "tests/training/fixtures/format-1/run"
    found = json.loads(compare(old, runs / "slow", "--as_json", cwd=tmp_path).stdout)
    assert found["runs"][0]["status"] == "unfinished"
    assert "config_overrides" in found["runs"][0]["keys"]


def test_only_its_own_page_is_replaced(runs, tmp_path):
    (tmp_path / "compare.html").write_text("mine")
    for _ in range(2):
        compare(runs / "slow", runs / "fast", cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["compare-2.html", "compare.html"]
    assert (tmp_path / "compare.html").read_text() == "mine"


def test_what_is_no_run_is_named(runs, tmp_path):
    broken = shutil.copytree(runs / "slow", tmp_path / "broken")
    (broken / "summary.json").write_text("{")
    edited = shutil.copytree(runs / "slow", tmp_path / "edited")
    record = json.loads((edited / "run.json").read_text())
    record["job"]["global_batch_size"] = 1e30
    (edited / "run.json").write_text(json.dumps(record))
    for others, message in [
        ([], "two or more runs"),
        (["missing"], "there is no folder missing"),
        ([runs], "it has no run.json"),
        ([broken], "summary.json cannot be read"),
        ([edited], "1e+30 is not an integer"),
    ]:
        assert message in the_error(compare(runs / "slow", *others, cwd=tmp_path, expect=2).stderr)

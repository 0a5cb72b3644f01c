"""The kit's runner, with small programs and tests of this file's own in place of Lockstep's."""

import sys
import time

import psutil
import pytest

from kit import results, schedule
from kit.schedule import Finished, Outcome, Stage, Status, run_command, run_stages
from kit.suites import run_google_tests, run_gpu_tests
from kit.wheel import WheelError, check_wheel, link_wheel
from support.checkout import wait_until, write_script
from support.programs import BUILD, ROOT

BUILT_FOR = {"torch": "2.11.0+cu130", "cuda": "13"}
TESTS = """
import time, pytest
pytestmark = pytest.mark.gpu
def test_good(): pass
def test_wide(): pytest.skip("needs 3 GPUs, and there are 1")
@pytest.mark.hub
def test_download(): assert False
"""


def soon(seconds=120):
    return time.monotonic() + seconds


def make_wheel(site, version="2.11.0+cu130", cuda="13.0"):
    (site / "nvidia").mkdir(parents=True)
    (site / "torch").mkdir()
    (site / "torch" / "version.py").write_text(f"__version__ = {version!r}\ncuda = {cuda!r}\n")
    return site / "torch"


@pytest.mark.parametrize(
    ("version", "cuda", "message"),
    [
        ("2.12.0+cu130", "13.0", "is 2.12.0 for CUDA 13"),
        ("2.11.1+cu130", "13.0", "is 2.11.1 for CUDA 13"),
        ("2.11.0+cu128", "12.8", "is 2.11.0 for CUDA 12"),
        ("2.11.0+cpu", None, "is 2.11.0 without CUDA"),
    ],
)
def test_another_wheel_is_refused_with_both_versions(tmp_path, version, cuda, message):
    with pytest.raises(WheelError, match=f"for PyTorch 2.11.0 for CUDA 13, but .* {message};"):
        check_wheel(make_wheel(tmp_path, version, cuda), BUILT_FOR)


def test_the_links_follow_the_wheel_that_is_used(tmp_path):
    for site, version, cuda in [("one", "2.11.0", "13.0"), ("two", "2.11.0+cu132", "13.2")]:
        torch = make_wheel(tmp_path / site, version, cuda)
        check_wheel(torch, BUILT_FOR)
        link_wheel(torch, tmp_path)
        for name in ("torch", "nvidia"):
            assert (tmp_path / name).samefile(tmp_path / site / name)


def test_a_stage_inherits_spare_time_but_cannot_take_that_of_later_stages(monkeypatch):
    now, allowed = [0.0], []
    monkeypatch.setattr(schedule.time, "monotonic", lambda: now[0])

    def taking(seconds):
        def run(deadline):
            allowed.append(deadline - now[0])
            now[0] = min(now[0] + seconds, deadline)
            return Outcome(Status.PASSED)

        return run

    stages = [Stage("a", 1, taking(4)), Stage("b", 2, taking(1e9)), Stage("c", 1, taking(1e9))]
    finished = list(run_stages(stages, 40 / (1 - schedule.MARGIN)))
    assert allowed == pytest.approx([10, 26, 10])
    assert [stage.seconds for stage in finished] == pytest.approx([4, 26, 10])


def test_a_stage_that_raises_fails_alone():
    stages = [Stage("a", 1, lambda _: 1 / 0), Stage("b", 1, lambda _: Outcome(Status.PASSED))]
    first, second = (stage.outcome for stage in run_stages(stages, 60))
    assert (first.status, second.status) == (Status.FAILED, Status.PASSED)
    assert "ZeroDivisionError" in first.details


def test_the_deadline_ends_children_in_other_process_groups_and_keeps_the_output():
    command = run_command(["bash", "-c", "setsid sleep 600 & echo $!; wait"], soon(2), {})
    assert command.status == Status.OUT_OF_TIME
    child = int(command.output)
    wait_until(lambda: not psutil.pid_exists(child) or psutil.Process(child).status() == "zombie")


def test_a_google_test_program_is_counted():
    listing = run_command([BUILD / "base_test", "--gtest_list_tests"], soon(), {}).output
    count = sum(line.startswith("  ") for line in listing.splitlines())
    outcome = run_google_tests(BUILD / "base_test", soon(), {})
    assert outcome == Outcome(Status.PASSED, f"{count} passed, 0 failed, 0 skipped")
    nothing = run_google_tests(BUILD / "base_test", soon(), {"GTEST_FILTER": "NoSuchTest"})
    assert nothing.status == Status.SKIPPED


def test_a_crash_fails_a_google_test_program_and_names_the_test(tmp_path):
    lines = ["[ RUN      ] A.Good", "[       OK ] A.Good (1 ms)", "[ RUN      ] A.Crash"]
    program = write_script(tmp_path / "a", "".join(f"echo '{x}'\n" for x in lines) + "kill -9 $$")
    outcome = run_google_tests(program, soon(), {})
    assert (outcome.status, outcome.summary) == (Status.FAILED, "1 passed, 0 failed, 0 skipped")
    assert "A.Crash" in outcome.details and "A.Good" not in outcome.details


def run_files(folder, texts, workers=1, seconds=120):
    files = [folder / f"test_{index}.py" for index in range(len(texts))]
    for file, text in zip(files, texts, strict=True):
        file.write_text(text)
    return run_gpu_tests(files, workers, soon(seconds), {"PYTHONPATH": str(ROOT / "tests")})


def test_skips_keep_their_reason_and_downloads_are_left_out(tmp_path):
    outcome = run_files(tmp_path, [TESTS])
    assert (outcome.status, outcome.summary) == (Status.PASSED, "1 passed, 0 failed, 1 skipped")
    assert outcome.details == "1 skipped: needs 3 GPUs, and there are 1"


@pytest.mark.parametrize("workers", [1, 2])
def test_failures_and_missing_packages_are_reported_beside_the_other_tests(tmp_path, workers):
    texts = [TESTS + "def test_bad(): assert 1 + 1 == 3", "import not_installed"]
    outcome = run_files(tmp_path, texts, workers)
    assert (outcome.status, outcome.summary) == (Status.FAILED, "1 passed, 2 failed, 1 skipped")
    assert "::test_bad" in outcome.details and "not_installed" in outcome.details


@pytest.mark.parametrize("workers", [1, 2])
def test_a_file_is_skipped_where_its_optional_reference_is_missing(tmp_path, workers):
    lacking = "raise ModuleNotFoundError(\"No module named 'trl'\")"
    outcome = run_files(tmp_path, [TESTS, lacking], workers)
    assert (outcome.status, outcome.summary) == (Status.PASSED, "1 passed, 0 failed, 2 skipped")
    assert "1 skipped: the file needs trl" in outcome.details


def test_a_run_that_is_cut_short_keeps_its_results_and_does_not_pass(tmp_path):
    outcome = run_files(tmp_path, [TESTS + "def test_slow(): time.sleep(600)"], seconds=15)
    assert outcome.status == Status.OUT_OF_TIME
    assert outcome.summary == "1 passed, 0 failed, 1 skipped, 1 not finished"


@pytest.mark.parametrize("rehearsal", [False, True])
def test_the_results_name_the_stages_that_did_not_run_and_a_rehearsal(rehearsal):
    first = Finished("first", 3.2, Outcome(Status.FAILED, "why", f"start{'.' * 10**6}end"))
    text = results.render({"Python": sys.version}, ["first", "second"], [first], "", rehearsal)
    assert "| first | FAILED | 3 | why |\n| second | not run |" in text
    assert "start." in text and ".end" in text and len(text) < 10**5
    assert ("no figure here is a GPU timing" in text) == rehearsal

"""Runs GoogleTest programs and pytest, and counts their tests, whether they finish or not."""

import json
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from kit.schedule import Outcome, Status, run_command
from support import null_gpu


def run_google_tests(program: Path, deadline: float, env: Mapping[str, str]) -> Outcome:
    command = run_command([program, "--gtest_color=no"], deadline, env)
    ended = Counter(re.findall(r"^\[ +(OK|FAILED|SKIPPED) +\] .* ms\)$", command.output, re.M))
    summary = f"{ended['OK']} passed, {ended['FAILED']} failed, {ended['SKIPPED']} skipped"
    status = Status.FAILED if ended["FAILED"] else command.status
    if status == Status.PASSED:
        return Outcome(status if ended["OK"] else Status.SKIPPED, summary)
    return Outcome(status, summary, re.sub(r"\[ RUN +\] .*\n\[ +OK \] .*\n", "", command.output))


def rehearse_google_tests(program: Path, deadline: float) -> Outcome:
    """Runs on the null GPU, whose fake values fail the tests, so only CUDA calls are checked."""
    with tempfile.TemporaryDirectory() as folder:
        env = null_gpu.environment(trace=Path(folder)) | {"LOCKSTEP_TEST_DEVICE": "cuda"}
        command = run_command([program, "--gtest_color=no"], deadline, env)
        if command.status == Status.OUT_OF_TIME:
            return Outcome(command.status, details=command.output)
        traces = null_gpu.read_traces(Path(folder))
    launches = sum(trace.launches() for trace in traces)
    faults = [refusal for trace in traces for refusal in trace.refusals()]
    faults += re.findall(r"C\+\+ exception .*", command.output)
    ended = re.search(r"(\d+) tests? from .* ran\.", command.output)
    if faults or not ended or not launches:
        return Outcome(Status.FAILED, details="\n".join([*faults, command.output]))
    summary = f"{ended[1]} tests made {launches} launches, none refused; values not compared"
    return Outcome(Status.PASSED, summary)


def run_gpu_tests(
    files: Sequence[Path], workers: int, deadline: float, env: Mapping[str, str]
) -> Outcome:
    """Those of the files' tests that are marked `gpu` and download nothing."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "tests.jsonl"
        log.touch()
        options = ["-m", "gpu and not hub", "--continue-on-collection-errors", "--tb=short", "-q"]
        options += ["-k", "not stand_in"]  # Only a CPU build has the mock accelerator.
        options += ["-p", "kit.pytest_log", f"--test-log={log}", f"--basetemp={folder}/tests"]
        if workers > 1:
            options.append(f"--numprocesses={workers}")
        command = run_command([sys.executable, "-m", "pytest", *options, *files], deadline, env)
        rows = [json.loads(line) for line in log.read_text().splitlines()]

    tests = {row["test"]: row for row in rows if "test" in row}.values()
    count = Counter(test["outcome"] for test in tests)
    summary = f"{count['passed']} passed, {count['failed']} failed, {count['skipped']} skipped"
    if command.status == Status.OUT_OF_TIME:
        collected = max((row.get("collected", 0) for row in rows), default=0)
        summary += f", {collected - len(tests) if collected else 'all'} not finished"
    reasons = Counter(test["text"] for test in tests if test["outcome"] == "skipped")
    details = [f"{times} skipped: {reason}" for reason, times in reasons.items()]
    details += [f"\nFAILED {t['test']}\n{t['text']}" for t in tests if t["outcome"] == "failed"]
    if count["failed"]:
        return Outcome(Status.FAILED, summary, "\n".join(details))
    if command.status == Status.FAILED:
        return Outcome(Status.FAILED, summary, command.output)
    nothing_ran = command.status == Status.PASSED and not count["passed"]
    return Outcome(Status.SKIPPED if nothing_ran else command.status, summary, "\n".join(details))

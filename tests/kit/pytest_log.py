"""A pytest plugin that logs each test as it ends, so that a run that is cut short still counts.
It skips the files that need a reference which the node lacks."""

import json
import re
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

OPTIONAL = "bitsandbytes|datasets|sentence_transformers|sklearn|trl"


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path

    def write(self, **row: object) -> None:
        with self.path.open("a") as file:
            file.write(json.dumps(row) + "\n")

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.write(collected=len(session.items))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, node: Any, ids: list[str]) -> None:
        self.write(collected=len(ids))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self.write_report(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self.write_report(report)

    def write_report(self, report: pytest.CollectReport | pytest.TestReport) -> None:
        # A skip is a tuple of file, line and reason.
        text = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
        self.write(test=report.nodeid, outcome=report.outcome, text=text.removeprefix("Skipped: "))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report() -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    if missing := re.search(f"No module named '({OPTIONAL})'", report.longreprtext):
        report.outcome = "skipped"
        report.longrepr = (report.nodeid, 0, f"the file needs {missing[1]}")
    return report


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--test-log", type=Path)


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):  # xdist's workers report through their controller.
        config.pluginmanager.register(Log(config.getoption("--test-log")))

"""Fixtures that every Python test may use."""

import os
import signal
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def default_signals_in_children():
    """Under nohup or in a script's background, children would inherit ignored signals."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)  # exec resets a handler to the default.


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets."""
    folder = os.environ.get("LOCKSTEP_TEST_DATA")
    if not folder:
        pytest.skip("LOCKSTEP_TEST_DATA is not set")
    return Path(folder).resolve()

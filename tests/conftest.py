"""Fixtures that every Python test may use."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets."""
    folder = os.environ.get("LOCKSTEP_TEST_DATA")
    if not folder:
        pytest.skip("LOCKSTEP_TEST_DATA is not set")
    return Path(folder).resolve()

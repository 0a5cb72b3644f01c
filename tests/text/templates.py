"""Renders templates in Lockstep and in transformers, at the same time of day."""

import copy
import json
import subprocess
from datetime import datetime
from typing import Any

from transformers.utils.chat_template_utils import _compile_jinja_template

from support.programs import BUILD

NOW = datetime(2025, 3, 9, 14, 5, 6)  # As in jinja_probe.cpp.


def probe(jobs: list[dict[str, Any]]) -> list[Any]:
    # A worker thread may have no larger a stack.
    command = ["prlimit", f"--stack={1 << 20}", str(BUILD / "jinja_probe")]
    done = subprocess.run(command, input=json.dumps(jobs), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    results: list[Any] = json.loads(done.stdout)
    return results


def outcomes(sources: list[str], variables: dict[str, Any], **options: int) -> list[Any]:
    """For each template, its `text`, an `error` in rendering, or why it was `refused` at once."""
    results = probe([{"template": s, "variables": [variables], **options} for s in sources])
    return [result.get("outcomes", [result])[0] for result in results]


def reference(source: str, variables: dict[str, Any]) -> str | Exception:
    variables = copy.deepcopy(variables)  # Jinja's indent filter appends to a list.
    try:
        return str(_compile_jinja_template(source).render(variables, strftime_now=NOW.strftime))
    except Exception as error:
        return error


def differences(sources: list[str], variables: dict[str, Any]) -> list[Any]:
    """The templates that do not give transformers' text, or that fail on one side only."""
    found = []
    for source, ours in zip(sources, outcomes(sources, variables), strict=True):
        theirs = reference(source, variables)
        if ours.get("text") != (theirs if isinstance(theirs, str) else None):
            found.append((source, ours, theirs))
    return found

"""The results file."""

from collections.abc import Mapping, Sequence

from kit.schedule import Finished

MOST_CHARACTERS = 40_000  # Of one stage's output.
REHEARSAL = (
    "**This is a rehearsal. No GPU was used, and no figure here is a GPU timing.** `train doctor` "
    "and the benchmark ran on the null GPU, a mock that computes nothing. Values were compared "
    "only on CPU ranks."
)


def shorten(text: str) -> str:
    if len(text) <= MOST_CHARACTERS:
        return text
    half = MOST_CHARACTERS // 2
    return f"{text[:half]}\n[{len(text) - 2 * half} characters left out]\n{text[-half:]}"


def render(
    facts: Mapping[str, str],
    names: Sequence[str],
    finished: Sequence[Finished],
    benchmark: str,
    rehearsal: bool,
) -> str:
    lines = ["# Lockstep kit results", "", *([REHEARSAL, ""] if rehearsal else [])]
    lines += [f"- {name}: {value}" for name, value in facts.items()]
    lines += ["", "| Stage | Result | Seconds | |", "|---|---|---|---|"]
    lines += [
        f"| {stage.name} | {stage.outcome.status} | {stage.seconds:.0f} | {stage.outcome.summary} |"
        for stage in finished
    ]
    lines += [f"| {name} | not run | | |" for name in names[len(finished) :]]
    lines.append(f"| In all | | {sum(stage.seconds for stage in finished):.0f} | |")
    if benchmark:
        lines += ["", "## Benchmark", "", benchmark]
    for stage in finished:
        if details := stage.outcome.details.strip():
            lines += ["", f"## {stage.name}", "", "````", shorten(details), "````"]
    return "\n".join(lines) + "\n"

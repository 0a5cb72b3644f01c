"""Times the reference jobs beside transformers' Trainer, on the same batches and cores."""

import sys

from bench.harness import Setting, Steps, add_timing_options, open_setting, option_parser, progress
from bench.jobs import Job, timed_job
from bench.lockstep_side import measure_lockstep
from bench.report import print_report
from bench.trainer_side import measure_trainer

STEPS = {"records": Steps(2, 10), "blocks": Steps(2, 4), "pairs": Steps(3, 20)}

METHOD = (
    "Both train in fp32 with the model's dropout, on the same examples in each step, and share all"
    " cores among their ranks. Trainer has dynamic padding, fused AdamW and its default attention."
    " Tokens exclude padding. Peak memory is the largest rank's, loading and saving included."
    " Trainer's loss on records reads about 3% lower, as it divides by all tokens, not only the"
    " predicted ones."
)


def compare(job: Job, ranks: int, steps: Steps, setting: Setting) -> list[dict[str, str]]:
    theirs = measure_trainer(job, ranks, steps, setting)
    ours = measure_lockstep(job, ranks, steps, setting)
    if ours.tokens != theirs.tokens:
        sys.exit(f"The steps' tokens differ: Lockstep {ours.tokens}, Trainer {theirs.tokens}")
    return [
        {
            "Program": name,
            "s/step": f"{side.seconds / steps.timed:.3f}",
            "Tokens/s": f"{sum(side.tokens[steps.warm_up :]) / side.seconds:,.0f}",
            "Speed": f"{theirs.seconds / side.seconds:.2f}×",
            "Peak MB": f"{side.peak_memory_mb:,.0f}",
            "Memory": f"{side.peak_memory_mb / theirs.peak_memory_mb:.2f}×",
            "Mean loss": f"{side.mean_loss:.3f}",
        }
        for name, side in (("Trainer", theirs), ("Lockstep", ours))
    ]


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--jobs", nargs="+", choices=list(STEPS), default=list(STEPS))
    add_timing_options(parser)
    options = parser.parse_args()
    rows: list[dict[str, object]] = []
    notes = [METHOD]
    with open_setting(options) as setting:
        for name in options.jobs:
            steps = STEPS[name].chosen(options)
            job = timed_job(name, setting, steps)
            notes.append(f"{name}: {job.model_origin}; {steps}.")
            for ranks in options.ranks:
                for figures in compare(job, ranks, steps, setting):
                    rows.append({"Job": name, "Ranks": ranks, **figures})
                    progress(str(rows[-1]))
        print_report(setting, rows, notes, ["transformers", "torch"])


if __name__ == "__main__":
    main()

"""Shows how a step's peak memory grows with the length of a sequence, with attention dropout on."""

from bench.harness import Setting, Steps, open_setting, option_parser, progress
from bench.jobs import FILES, ONLY_STEPS, Job
from bench.lockstep_side import measure_lockstep
from bench.report import print_report
from support.programs import ROOT

BASE_LENGTH = 64
OPS = {"Fast ops": False, "`reference_ops`": True}

METHOD = (
    "One step on one sequence, of a GPT-2 with one layer and one head of width 64, dropout 0.1."
    f" Added is over the peak at {BASE_LENGTH} tokens. Its KB per token stay level where memory is"
    " linear in length, and grow with the length where it is quadratic."
)


def peak_memory_mb(length: int, longest: int, reference_ops: bool, setting: Setting) -> float:
    flags = {
        **ONLY_STEPS,
        "config_overrides": f"n_layer=1,n_embd=64,n_head=1,n_positions={longest}",
        "dropout": 0.1,
        "train_file": setting.data / FILES["blocks"]["train_file"],
        "block_size": length,
        "global_batch_size": 1,
        "max_steps": 1,
        "eval_on_start": False,
        "threads": "",
        "devices": setting.device,
        "save_in_background": False,
        "reference_ops": reference_ops,
    }
    job = Job(ROOT / "configs" / "quickstart.yaml", flags, "random weights")
    run = measure_lockstep(job, 1, Steps(0, 1), setting)
    if run.tokens != [length]:
        raise SystemExit(f"A step on a block of {length} had {run.tokens} tokens.")
    return run.peak_memory_mb


def main() -> None:
    parser = option_parser(__doc__)
    parser.add_argument("--lengths", type=int, nargs="+", help="1024 to 8192 by default")
    options = parser.parse_args()
    lengths = options.lengths or ([256, 512] if options.small else [1024, 2048, 4096, 8192])
    if min(lengths) <= BASE_LENGTH:
        parser.error(f"--lengths must be over {BASE_LENGTH}")
    rows: list[dict[str, object]] = []
    with open_setting(options) as setting:
        for name, reference_ops in OPS.items():
            base = peak_memory_mb(BASE_LENGTH, max(lengths), reference_ops, setting)
            for length in lengths:
                peak = peak_memory_mb(length, max(lengths), reference_ops, setting)
                row: dict[str, object] = {
                    "Ops": name,
                    "Tokens": f"{length:,}",
                    "Peak MB": f"{peak:,.0f}",
                    "Added MB": f"{peak - base:,.0f}",
                    "Added KB per token": f"{1024 * (peak - base) / (length - BASE_LENGTH):,.1f}",
                }
                rows.append(row)
                progress(str(row))
        print_report(setting, rows, [METHOD])


if __name__ == "__main__":
    main()

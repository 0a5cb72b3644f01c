"""Measures how the time and memory to build a token store grow with the corpus."""

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bench.harness import CORES, Setting, open_setting, option_parser, progress
from bench.report import print_report
from support.programs import BUILD
from support.runs import flags

MB = 10**6
POLL_SECONDS = 0.01
FORMATS = ("txt", "jsonl", "parquet")
PARQUET_GROUP_ROWS = 100_000
METHOD = (
    "Each corpus is random paragraphs of WikiText-2, each with one word that is new, so the"
    " vocabulary keeps growing. A run hashes the file, checks its encoding, tokenizes it with"
    " GPT-2's tokenizer, syncs the store to disk and makes the validation split, through the code"
    f" that `train` uses. Anonymous MB is the peak of RssAnon, read every {POLL_SECONDS} s."
    " Resident MB adds the mapped pages of the program and of the store's index. Ratios compare"
    " with the smallest corpus. Sizes are the files'; Parquet has Snappy pages, in row groups of"
    f" {PARQUET_GROUP_ROWS:,} rows."
)


@dataclass(frozen=True)
class Build:
    seconds: float
    cpu_seconds: float
    anonymous_bytes: int
    resident_bytes: int
    store_bytes: int


def write_corpus(path: Path, size: int, paragraphs: Sequence[str]) -> None:
    """`size` is the file's, so Parquet, which is compressed, holds more text."""
    rng = random.Random(0)

    def text() -> str:
        return f"{rng.choice(paragraphs)} {rng.getrandbits(40):x}"

    with path.open("wb") as file:
        if path.suffix == ".parquet":
            with pq.ParquetWriter(file, pa.schema({"text": pa.string()})) as writer:
                while file.tell() < size:
                    # A row takes under 400 bytes, so the last groups come close to the size.
                    rows = min(PARQUET_GROUP_ROWS, 100 + (size - file.tell()) // 400)
                    writer.write_table(pa.table({"text": [text() for _ in range(rows)]}))
        while file.tell() < size:
            is_json = path.suffix == ".jsonl"
            line = json.dumps({"text": text()}, ensure_ascii=False) if is_json else text()
            file.write(f"{line}\n".encode())
        # Otherwise the kernel writes it out during the timed run.
        file.flush()
        os.fsync(file.fileno())


def anonymous_bytes(pid: int) -> int:
    """0 for a process that has just ended."""
    found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def build_store(corpus: Path, threads: int, setting: Setting) -> Build:
    with tempfile.TemporaryDirectory(dir=setting.scratch) as cache:
        keys = {
            "model_name_or_path": setting.data / "gpt2",
            "train_file": corpus,
            "max_length": 1024,
            "cache_dir": cache,
            "threads": threads,
            "output_dir": "unused",
        }
        command = [str(BUILD / "corpus_probe"), "--totals", *flags(keys)]
        before, start, peak = os.times(), time.perf_counter(), 0
        answer = setting.scratch / "totals.json"  # A pipe that nobody reads could block the probe.
        with answer.open("w") as output, subprocess.Popen(command, stdout=output) as probe:
            while probe.poll() is None:
                peak = max(peak, anonymous_bytes(probe.pid))
                time.sleep(POLL_SECONDS)
            seconds, after = time.perf_counter() - start, os.times()
        if probe.returncode != 0:
            sys.exit(f"corpus_probe ended with code {probe.returncode}.")
        user = after.children_user - before.children_user
        system = after.children_system - before.children_system
        store = sum(path.stat().st_size for path in Path(cache).glob("*.tokens"))
        resident = json.loads(answer.read_text())["peak_bytes"]
        return Build(seconds, user + system, peak, resident, store)


def measure_format(
    name: str, paragraphs: Sequence[str], options: argparse.Namespace, setting: Setting
) -> Iterator[dict[str, object]]:
    corpora = {size: setting.scratch / f"{size}.{name}" for size in sorted(options.megabytes)}
    for size, path in corpora.items():
        write_corpus(path, size * MB, paragraphs)
    builds: dict[int, list[Build]] = {size: [] for size in corpora}
    # The sizes alternate, so that a drift in the machine's speed reaches them all.
    for _ in range(options.runs):
        for size, path in corpora.items():
            builds[size].append(build_store(path, options.threads, setting))
            progress(f"{path.name}: {builds[size][-1]}")

    seconds = {size: statistics.median(b.seconds for b in builds[size]) for size in corpora}
    memory = {size: max(b.anonymous_bytes for b in builds[size]) for size in corpora}
    for size, path in corpora.items():
        path.unlink()
        yield {
            "Format": name,
            "Corpus MB": f"{size:,}",
            "Seconds": f"{seconds[size]:.2f}",
            "Time ratio": f"{seconds[size] / seconds[min(corpora)]:.2f}",
            "CPU seconds": f"{statistics.median(b.cpu_seconds for b in builds[size]):.2f}",
            "Anonymous MB": f"{memory[size] / MB:.1f}",
            "Memory ratio": f"{memory[size] / memory[min(corpora)]:.2f}",
            "Resident MB": f"{max(b.resident_bytes for b in builds[size]) / MB:.1f}",
            "Store MB": f"{builds[size][0].store_bytes / MB:,.0f}",
        }


def parse_options() -> argparse.Namespace:
    parser = option_parser(__doc__)
    parser.add_argument("--megabytes", type=int, nargs="+", help="100 1000; with --small, 2 20")
    parser.add_argument("--formats", nargs="+", choices=list(FORMATS), default=list(FORMATS))
    parser.add_argument("--runs", type=int, help="3; with --small, 1")
    parser.add_argument("--threads", type=int, default=CORES)
    options = parser.parse_args()
    options.megabytes = options.megabytes or ([2, 20] if options.small else [100, 1000])
    options.runs = options.runs or (1 if options.small else 3)
    return options


def main() -> None:
    options = parse_options()
    with open_setting(options) as setting:
        source = (setting.data / "wikitext-2-raw" / "wiki.test.raw").read_text(encoding="utf-8")
        paragraphs = [line.strip() for line in source.split("\n") if line.strip()]
        rows = [
            row
            for name in options.formats
            for row in measure_format(name, paragraphs, options, setting)
        ]
        runs = f"Times are medians of {options.runs} run(s) on {options.threads} thread(s)."
        print_report(setting, rows, [METHOD, runs])


if __name__ == "__main__":
    main()

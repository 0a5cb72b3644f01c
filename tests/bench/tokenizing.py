"""Times tokenizing beside Python's `tokenizers`, on the same texts and cores."""

import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from array import array
from pathlib import Path

from tokenizers import Tokenizer

from bench.harness import CORES, Setting, execute, open_setting, option_parser, progress
from bench.report import print_report
from support.programs import BUILD
from support.runs import flags

# The model, its folder among the data sets, and the token that ends a record.
TOKENIZERS = [("BPE", "gpt2", "<|endoftext|>"), ("WordPiece", "bert-base-uncased", "[SEP]")]
FILES = [
    "wikitext-2-raw/wiki.test.raw",
    "gsm8k/test.jsonl",
    "german/professor-unrat.utf8.txt",
]
CALLS = ["encode_batch", "encode_batch_fast"]

METHOD = (
    "The texts are the lines of WikiText-2's test set, GSM8K and a German novel,"
    " each once. Lockstep's time is a whole process: it loads the tokenizer, reads a JSON Lines"
    " file and writes the token store, through the code that `train` uses. The time of `tokenizers`"
    " is one call on texts in memory. Every run starts with an empty word cache, and the ids are"
    " checked to be equal. Speed compares with the faster of the two calls."
)


def time_lockstep(folder: Path, corpus: Path) -> tuple[float, bytes]:
    """The seconds, and the token store, which starts with the ids."""
    with tempfile.TemporaryDirectory(dir=corpus.parent) as cache:
        keys = {
            "model_name_or_path": folder,
            "train_file": corpus,
            "max_length": 100_000,
            "eval_strategy": "no",
            "cache_dir": cache,
            "threads": CORES,
            "output_dir": "unused",
        }
        start = time.perf_counter()
        execute([BUILD / "corpus_probe", "--totals", *flags(keys)])
        seconds = time.perf_counter() - start
        return seconds, next(Path(cache).glob("*.tokens")).read_bytes()


def time_tokenizers(
    folder: Path, end_token: str, texts: list[str], call: str
) -> tuple[float, bytes]:
    """The seconds, and the ids with one end token after each text."""
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_truncation()
    start = time.perf_counter()
    encodings = getattr(tokenizer, call)(texts)
    seconds = time.perf_counter() - start
    end = tokenizer.token_to_id(end_token)
    records = [each.ids if each.ids[-1] == end else [*each.ids, end] for each in encodings]
    return seconds, array("i", [i for ids in records for i in ids]).tobytes()


def median_seconds(
    folder: Path, end_token: str, texts: list[str], corpus: Path, runs: int
) -> dict[str, float]:
    seconds: dict[str, list[float]] = {name: [] for name in ["Lockstep", *CALLS]}
    for _ in range(runs):
        ours, store = time_lockstep(folder, corpus)
        seconds["Lockstep"].append(ours)
        for call in CALLS:
            theirs, ids = time_tokenizers(folder, end_token, texts, call)
            if not store.startswith(ids):
                sys.exit(f"{folder.name}: the ids differ from those of {call}.")
            seconds[call].append(theirs)
    return {name: statistics.median(each) for name, each in seconds.items()}


def read_texts(setting: Setting) -> list[str]:
    lines = [
        line for name in FILES for line in (setting.data / name).read_text("utf-8").split("\n")
    ]
    return [line for line in lines if line.strip()][:: 50 if setting.small else 1]


def main() -> None:
    options = option_parser(__doc__).parse_args()
    runs = 1 if options.small else 3
    os.environ.update(TOKENIZERS_PARALLELISM="true", RAYON_NUM_THREADS=str(CORES))
    rows = []
    with open_setting(options) as setting:
        texts = read_texts(setting)
        megabytes = sum(len(text.encode()) for text in texts) / 1e6
        corpus = setting.scratch / "texts.jsonl"
        corpus.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        for model, name, end_token in TOKENIZERS:
            folder = setting.scratch / name
            folder.mkdir()
            shutil.copy(setting.data / name / "tokenizer.json", folder)
            (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": end_token}))
            seconds = median_seconds(folder, end_token, texts, corpus, runs)
            rates = {f"{side} MB/s": f"{megabytes / each:.1f}" for side, each in seconds.items()}
            speed = min(seconds[call] for call in CALLS) / seconds["Lockstep"]
            rows.append({"Model": model, "Tokenizer": name, **rates, "Speed": f"{speed:.1f}×"})
            progress(str(rows[-1]))
        size = f"{len(texts):,} texts, {megabytes:.1f} MB, {CORES} threads, medians of {runs}."
        print_report(setting, rows, [METHOD, size], ["tokenizers"])


if __name__ == "__main__":
    main()

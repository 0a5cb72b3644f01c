"""The probe and the texts that the tokenizer tests share."""

import csv
import json
import random
import subprocess
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from support.programs import BUILD

CODE_POINTS = [c for c in range(0x110000) if not 0xD800 <= c <= 0xDFFF]

CHAT_LOG = (
    "[12.03.21, 09:14] Jürgen: Grüß dich!   Wie geht's? 😀😀\n"
    "[12.03.21, 09:15] Özlem: Schön… ÄÖÜ ß 👨‍👩‍👧 🇩🇪  \n\n\n"
    "\t  Jürgen:  I'll   be\u00a0there, YOU'RE late\r\n"
    "Özlem: Gru\u0308ße <|endoftext|> [MASK] <mask>  </s>   \n"
)

LLAMA_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

# Fragments that trigger the edge cases of some pipeline step when they are adjacent.
FRAGMENTS = [
    *" \t\n\r\x00\x0b\x1f\x7f\x85\xa0\xad\u180e\u200b\u200d\u2028\u3000\ufeff\ufffd▁_'.,#",
    *"aAsSİıΣß1²中あｶﾞ가\u1100\u1161\u11a8\u0301\u0308\u0323\u0345\u0600\u094d\u0915\ufe0fﬁ™😀🇩",
    *["  ", "\r\n", "'s", "'ll", " the", "New York", "ing", "....", "0000", "www", "a" * 101],
    *["ª\u0301", "ª\u1acf"],  # One grapheme, and two: the second mark is too new.
    *["<|endoftext|>", "<|pad|>", "<s>", "</s>", "<unk>", "<mask>", "[MASK]", "[SEP]", "[x]"],
]


def run_probe(
    tokenizer: Path | str, request: dict[str, Any], megabytes: int = 0, seconds: int = 0
) -> subprocess.CompletedProcess[bytes]:
    """Runs tokenizer_probe, if asked under a cap on its memory and processor time."""
    caps = ["prlimit", f"--as={megabytes << 20}", f"--cpu={seconds}"] if megabytes else []
    line = json.dumps({"tokenizer": str(tokenizer), **request}, default=str, ensure_ascii=False)
    command = [*caps, str(BUILD / "tokenizer_probe")]
    return subprocess.run(command, input=line.encode(), capture_output=True)


def probe(tokenizer: Path | str, **request: Any) -> Any:
    """The reply of tokenizer_probe."""
    done = run_probe(tokenizer, request)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout.splitlines()[-1])


def random_texts(count: int, seed: int = 0, fragments: list[str] = FRAGMENTS) -> list[str]:
    """Short texts that mix all planes of Unicode with the fragments."""
    rng = random.Random(seed)

    def part() -> str:
        if rng.random() < 0.6:
            return rng.choice(fragments)
        return chr(
            CODE_POINTS[rng.randrange(rng.choice([0x250, 0x3400, 0x1F800, len(CODE_POINTS)]))]
        )

    return [CHAT_LOG, *("".join(part() for _ in range(rng.randrange(24))) for _ in range(count))]


def shared_texts(data: Path) -> list[str]:
    """Every text file of the data sets, whole."""
    folders = "csv-spectrum german gsm8k netflix sick stsb tinyshakespeare trecqa wikitext-2-raw"
    files = sorted(f for name in folders.split() for f in (data / name).rglob("*") if f.is_file())
    return [f.read_bytes().decode("latin-1" if "latin1" in f.name else "utf-8") for f in files]


def shared_pairs(data: Path) -> list[tuple[str, str]]:
    """The sentence pairs of STS-B, TREC-QA and SICK."""
    pairs = []
    for pattern, second in (("stsb/*.csv", 1), ("trecqa/*.csv", 2)):
        for path in sorted(data.glob(pattern)):
            with path.open(newline="", encoding="utf-8") as file:
                pairs += [(row[0], row[second]) for row in csv.reader(file)]
    for path in sorted(data.glob("sick/SICK*.txt")):
        rows = (line.split("\t") for line in path.read_text("utf-8").splitlines())
        pairs += [(row[1], row[2]) for row in rows]
    return pairs


def assert_same(inputs: list[Any], ours: list[Any], theirs: list[Any]) -> None:
    """Compares long lists of results, and shows the shortest input where they differ."""
    wrong = [case for case in zip(inputs, ours, theirs, strict=True) if case[1] != case[2]]
    if wrong:
        shortest = min(wrong, key=lambda case: len(ascii(case[0])))
        raise AssertionError(f"{len(wrong)} differ; input, ours, theirs: {shortest!a:.2000}")


def ids_of(tokenizer: Any, texts: list[str], **options: bool) -> list[list[int]]:
    return [encoding.ids for encoding in tokenizer.encode_batch_fast(texts, **options)]


def write_json(folder: Path, **files: object) -> None:
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))


def assert_auto_tokenizer_agrees(
    folder: Path, texts: list[str], pairs: list[Any], reply: Any
) -> Any:
    auto: Any = AutoTokenizer.from_pretrained(folder)
    assert_same(texts, reply["texts"], auto(texts)["input_ids"])
    theirs = auto([first for first, _, _ in pairs], [second for _, second, _ in pairs])
    assert_same(pairs, [ids for ids, _, _ in reply["pairs"]], theirs["input_ids"])
    if "token_type_ids" in theirs:
        starts = [types.count(0) for types in theirs["token_type_ids"]]
        assert_same(pairs, [start for _, start, _ in reply["pairs"]], starts)
    assert reply["facts"] == {
        "bos": auto.bos_token_id,
        "eos": auto.eos_token_id,
        "pad": auto.pad_token_id,
        "size": len(auto),
        "limit": auto.model_max_length if auto.model_max_length < 1e15 else None,
    }
    return auto

"""Writes a folder of seeds and a dictionary for each fuzz target: make_seeds.py FOLDER."""

import base64
import bz2
import gzip
import io
import json
import lzma
import re
import runpy
import struct
import sys
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any
from unittest import mock

import safetensors.torch
import torch

# isort: split
# After torch, which needs a newer C++ runtime than the system's that pyarrow would load.
import pyarrow as pa
import pyarrow.parquet as pq

ROOT = Path(__file__).resolve().parents[2]
USES = range(12)  # Of data_fuzzer.cpp.
TEXT = "ab  a\nÄé 中1's <s>[MASK]b <|endoftext|> ﬁ😀".encode()


def seed(preamble: bytes, files: dict[str, Any]) -> bytes:
    """The format of fuzz_input.h. What is neither bytes nor text is written as JSON."""
    for name, content in files.items():
        text = content if isinstance(content, bytes | str) else json.dumps(content)
        preamble += f"\n==> {name}\n".encode() + (text.encode() if isinstance(text, str) else text)
    return preamble


def data_seeds(files: list[tuple[str, str]]) -> list[bytes]:
    """Each file for each use in data_fuzzer.cpp, and the first in other encodings."""
    seeds = [seed(bytes([use, 0]), {name: text}) for name, text in files for use in USES]
    name, text = files[0]
    encoded = [text.encode(e) for e in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")]
    seeds += [seed(b"", {name: content}) for content in encoded]
    return [*seeds, seed(b"", {f"{name}.gz": gzip.compress(text.encode(), mtime=0)})]


def table_seeds() -> list[bytes]:
    return data_seeds(
        [
            ("a.csv", 'text,id\r\n"é, ""b""\nc",1\r\n\r\nd,2'),
            ("a.csv", "A title\n\na;b;label\nx;y;0,5\nz;w;1\n"),
            ("a.tsv", 'a\tb\tlabel\nx "\ty\tyes\nz\tw\tno\nu\tv\tmaybe\n'),
            ("a.csv", "one, two, 0\nthree, four, 1\n"),
            ("a.csv", 'anchor,positive,negative_1\nq,a,"[""b"", ""c""]"\nr,d,e\n'),
            ("a.txt", "Grüße  😀\n\nthe end\r"),
        ]
    )


def json_seeds() -> list[bytes]:
    rows = [{"text": 'é\n"', "a": "x", "b": None, "label": 1, "c": [{"d": 0.5}]}]
    rows.append(rows[0] | {"b": "😀]", "label": 0})
    return data_seeds(
        [
            ("a.jsonl", '{"text": "é"}\n\n{"text": 7}\n'),
            ("a.jsonl", "\n".join(map(json.dumps, rows))),
            ("a.json", json.dumps(rows, indent=1)),
            ("a.json", json.dumps({"version": [1], "data": rows})),
            ("a.json", '[["x", "y", 1], ["z", "w", 0]]'),
            ("a.jsonl", '["x", "y"]\n"z"\n'),
            (
                "a.jsonl",
                '{"query": "q", "pos": ["a"], "neg": ["b", null], "label": [1, 0.5]}\n' * 2,
            ),
            ("a.jsonl", '{"query": "q", "docs": ["a", "b"], "labels": [2, true]}\n' * 2),
        ]
    )


def columnar_seeds() -> list[bytes]:
    nested = [{"d": [0.5, None], "e": {"f": "é"}}, None]
    tables = [
        pa.table({"text": ["é", None], "a": [b"x", b"y"], "b": ["u", "u"], "label": [1, 0]}),
        pa.table({"a": pa.array(["x", "x"]).dictionary_encode(), "c": nested}),
        pa.table({"a": pa.array(["[1]"], pa.json_()), "c": pa.array([0], pa.timestamp("ms"))}),
        pa.table({"a": pa.array([[(1, 2)]], pa.map_(pa.int8(), pa.int8())), "c": [True]}),
        pa.table({"query": ["q"] * 2, "pos": [["a"]] * 2, "neg": [["b", None]] * 2}),
        pa.table({"input_ids": [[1, 2, 3]], "labels": [[-100, 2, 3]]}),
    ]
    files = []
    for table in tables:
        for codec, version in (("none", "1.0"), ("snappy", "2.0")):
            out = io.BytesIO()
            pq.write_table(table, out, compression=codec, data_page_version=version)
            files.append({"a.parquet": out.getvalue()})
        for open_writer in (pa.ipc.new_stream, pa.ipc.new_file):
            out = io.BytesIO()
            with open_writer(out, table.schema) as writer:
                writer.write_table(table)
            files.append({"a.arrow": out.getvalue()})
    return [seed(bytes([use, 0]), file) for file in files for use in USES]


def compressed_seeds() -> list[bytes]:
    text = b'{"text": "a b a b a b a b a b"}\n'
    packed = [bz2.compress(text), lzma.compress(text, preset=0), gzip.compress(text, mtime=0)]
    packed.append(pa.compress(text, "zstd", asbytes=True))
    return [seed(b"", {"a.jsonl.zst": content * times}) for content in packed for times in (1, 2)]


def dataset_seeds() -> list[bytes]:
    names = ["data/train-00000-of-00001.parquet", "en/dev/a.csv", "my_test.jsonl.gz", "README.md"]
    page = [{"type": "file", "path": name, "size": 1, "lfs": {"oid": "a"}} for name in names]
    configs = [
        "[]",
        "[{config_name: a, data_dir: en}]",
        "\n- config_name: a\n  data_files: &f ['**/*']\n- {config_name: default, data_files: *f}",
        "[{config_name: a, default: true, data_files: [{split: b, path: ['data/t[r]?in-*']}]}]",
    ]
    seeds = [seed(f"---\nconfigs: {c}\n---".encode(), {"page": page}) for c in configs]
    folders: list[dict[str, Any]] = [
        {"state.json": {"_data_files": [{"filename": "a"}]}, "dataset_info.json": {}},
        {"dataset_dict.json": {"splits": ["train"]}},
        {"train.csv": "", "test.csv": "", "a.md": ""},
        {"listing": {"format_version": 1, "files": {"a": {"size": 1}}}},
    ]
    return seeds + [seed(b"", files) for files in folders]


def store_seeds() -> list[bytes]:
    """As in token_store.cpp, without the checksum."""
    source = (ROOT / "src/data/store/token_store.h").read_text()
    [version] = re.findall(r"kStoreVersion = (\d+)", source)
    entries = [(0, 3, 0, 1, 7, 0.5, -1, 0, 1), (3, 3, 1, 2, 7, 0, 0, 0, 2)]
    tables = struct.pack("<6i", *range(6))
    tables += b"".join(struct.pack("<QiiQQdiIq", *entry) for entry in entries)
    tables += struct.pack("<4i2Q", 1, 3, 1, 2, 1, 2)
    summary = {"skipped": 0, "label_names": ["a"], "notes": [[0, "b"]], "columns": ["c"]}
    texts = [json.dumps(summary | {"class_names": [], "fingerprint": "d"}).encode()]
    return [
        tables + text + b"LOCKTKNS" + struct.pack("<6Q", int(version), 6, 2, 2, 2, len(text))
        for text in with_huge_numbers(texts)
    ]


def record_seeds() -> list[bytes]:
    seeds = []
    for file in sorted(ROOT.glob("tests/training/fixtures/**/checkpoint.json")):
        record = json.loads(file.read_text())
        del record["checksum"]
        # Short enough for libFuzzer's limit on an input.
        text = json.dumps(record | {"files": {"a": "b"}}, separators=(",", ":"))
        seeds.append(text.removesuffix("}").encode())
        seeds.append(seed(b"", {"run.json": (file.parents[1] / "run.json").read_text()}))
    summary = {"status": "stopped", "steps": 2, "eval_loss": None, "training_seconds": 1.5}
    rows = '{"step":1,"loss":2.5,"learning_rate":1e-05}\n{"step":2,"eval_loss":null}\n'
    return [*seeds, seed(b"", {"summary.json": summary, "metrics.jsonl": rows})]


def job_seeds() -> list[bytes]:
    jobs = [path.read_text() for path in sorted(ROOT.glob("configs/*.yaml"))]
    jobs.append("---\nmodel_name_or_path: &m “m”\noutput_dir: *m\ntrain_file:\n\t- ~/a.txt\n")
    flags = b"\0\n--seed=1_0\n--bf16\n--devices\n1,2\n--do_train\n--sample_prompts\n['a', b]"
    seeds = [seed(words, {"job.yaml": job}) for job in jobs for words in (b"", flags)]
    others = [b"\1\n--validation_file\na", b"\2\n--input_file\na", b"\3\n--prompt\na"]
    others.append(b"\0\n--train_file\na,b\n--train_weights\n1,0.5\n--report_to\nmlflow")
    return seeds + [seed(words, {"job.yaml": "model_name_or_path: m"}) for words in others]


def charsmap() -> str:
    """SentencePiece's table for the one rule that `a` becomes `b`."""
    units = [0] * 4
    units[0] = (ord("a") ^ 1) << 10
    units[1] = 3 << 10 | 0x100 | ord("a")
    units[2] = 1 << 31
    return base64.b64encode(struct.pack("<5I", 16, *units) + b"b\0").decode()


def step(kind: str, **settings: Any) -> dict[str, Any]:
    return {"type": kind, **settings}


def tokenizer_seeds() -> list[bytes]:
    tokens = ["[UNK]", "[CLS]", "[SEP]", "a", "b", "ab", "##b", "Ġ", "Ġa", "▁", "<0x0A>"]
    vocab = {token: index for index, token in enumerate(tokens)}
    ends = {"cls": ["[CLS]", 1], "sep": ["[SEP]", 2]}
    first, second = ({"Sequence": {"id": name, "type_id": n}} for n, name in enumerate("AB"))
    start = {"SpecialToken": {"id": "[CLS]", "type_id": 0}}
    template = step("TemplateProcessing", single=[start, first], pair=[first, start, second])
    template["special_tokens"] = {"[CLS]": {"ids": [1]}}
    added = {"id": len(tokens), "content": "<s>", "lstrip": True, "single_word": False}
    models = [
        step("BPE", vocab=vocab, merges=["a b", ["Ġ", "a"]], unk_token="[UNK]", fuse_unk=True),
        step("BPE", vocab=vocab, merges=["a b"], byte_fallback=True, ignore_merges=True),
        step("WordPiece", vocab=vocab, unk_token="[UNK]", max_input_chars_per_word=9),
        step("Unigram", vocab=[[token, -1.5] for token in tokens], unk_id=0),
    ]
    normalizers = [step(kind) for kind in ("NFKC", "NFD", "Lowercase", "Strip")]
    normalizers.append(step("Replace", pattern={"Regex": " {2,}"}, content=" "))
    split = step("Split", pattern={"Regex": r"\p{N}|\s+"}, behavior="Isolated", invert=False)
    mark = step("Replace", pattern={"String": " "}, content="▁")
    strip = step("Strip", content=" ", start=1, stop=0)
    decoders = [step("Metaspace", replacement="▁"), mark, step("ByteFallback"), step("Fuse"), strip]
    pipelines = [
        (None, step("ByteLevel", add_prefix_space=True), step("RobertaProcessing", **ends)),
        (step("BertNormalizer"), step("BertPreTokenizer"), step("BertProcessing", **ends)),
        (
            step("Precompiled", precompiled_charsmap=charsmap()),
            step("Metaspace", replacement="▁", prepend_scheme="always"),
            template,
        ),
        (
            step("Sequence", normalizers=normalizers),
            step("Sequence", pretokenizers=[split, step("Digits"), step("Whitespace")]),
            step("Sequence", processors=[step("ByteLevel"), template]),
        ),
        (step("Sequence", normalizers=[step("Prepend", prepend="▁"), mark]), None, template),
    ]
    keys = ("normalizer", "pre_tokenizer", "post_processor")
    common = {"added_tokens": [added], "decoder": step("Sequence", decoders=decoders)}
    folders: list[dict[str, Any]] = [
        {"tokenizer.json": dict(zip(keys, steps, strict=True)) | common | {"model": model}}
        for model in models
        for steps in pipelines
    ]
    settings: list[dict[str, Any]] = [
        {"tokenizer_config.json": {"added_tokens_decoder": {"11": added}, "add_bos_token": True}},
        {"tokenizer_config.json": {"model_max_length": 8}, "config.json": {"model_type": "bert"}},
        {"special_tokens_map.json": {"eos_token": added}, "added_tokens.json": {"<s>": 11}},
        {"config.json": {"model_type": "qwen2"}, "chat_template.jinja": "{{ messages }}"},
    ]
    for files in settings:
        folders.append({"vocab.json": vocab, "merges.txt": "#version: 0.2\na b\n"} | files)
        folders.append({"vocab.txt": "\n".join(tokens)} | files)
    return [seed(TEXT, files) for files in folders]


def template_seeds() -> list[bytes]:
    cases = runpy.run_path(str(ROOT / "tests" / "text" / "template_cases.py"))
    variables = json.dumps(cases["VARIABLES"])
    return [f"{source}\n==>\n{variables}".encode() for source in cases["TEMPLATES"]]


def safetensors_seeds() -> list[bytes]:
    save = safetensors.torch.save
    dtypes = (torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.int8)
    first = {str(dtype)[6:]: torch.ones(2, 3, dtype=dtype) for dtype in dtypes}
    second = {"scalar": torch.tensor(1.0), "empty": torch.ones(0, 2)}
    index = {"weight_map": {"int8": "a.safetensors", "scalar": "b.safetensors"}}
    shards = {"a.safetensors": save(first), "b.safetensors": save(second)}
    seeds = [seed(b"", {"model.safetensors": save(t, {"format": "pt"})}) for t in (first, second)]
    return [*seeds, seed(b"", {"model.safetensors.index.json": index} | shards)]


def as_zip64(archive: bytes) -> bytes:
    out = io.BytesIO()
    source = zipfile.ZipFile(io.BytesIO(archive))
    with mock.patch("zipfile.ZIP64_LIMIT", 0), zipfile.ZipFile(out, "w") as target:
        for name in source.namelist():
            target.writestr(zipfile.ZipInfo(name), source.read(name))
    return out.getvalue()


def torch_file_seeds() -> list[bytes]:
    base = torch.arange(12, dtype=torch.float16).view(3, 4)
    state = OrderedDict(a=base, b=base.T[1:], c=torch.nn.Parameter(torch.ones(2)), step=2**40)
    files = []
    for zipped in (True, False):
        for protocol in (2, 4):
            out = io.BytesIO()
            torch.save(state, out, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
            files.append(out.getvalue())
    return [seed(b"", {"pytorch_model.bin": file}) for file in [*files, as_zip64(files[0])]]


def with_huge_numbers(seeds: list[bytes]) -> list[bytes]:
    """Adds a copy for each JSON integer, with one that no integer type holds. Mutation is slow to
    find those."""
    return seeds + [
        content[: number.start()] + b"1e30" + content[number.end() :]
        for content in seeds
        for number in re.finditer(rb'(?<=[:\[, "])\d+(?=[,}\]\n"])', content)
    ]


def dictionary(layer: str) -> str:
    """The words that a layer's code compares its input with."""
    code = "".join(path.read_text() for path in (ROOT / "src" / layer).rglob("*.cpp"))
    return "".join(f"{word}\n" for word in sorted(set(re.findall(r'"[\w<>|-]+"', code, re.ASCII))))


def main() -> None:
    targets = {
        "table": ("data", table_seeds()),
        "json": ("data", json_seeds()),
        "columnar": ("data/records", columnar_seeds()),
        "compressed": ("data/io", compressed_seeds()),
        "dataset": ("data/published", with_huge_numbers(dataset_seeds())),
        "store": ("data/store", store_seeds()),
        "record": ("training/checkpoint", with_huge_numbers(record_seeds())),
        "job": ("job", job_seeds()),
        "tokenizer": ("text", with_huge_numbers(tokenizer_seeds())),
        "template": ("text/jinja", template_seeds()),
        "safetensors": ("hub", safetensors_seeds()),
        "torch_file": ("hub", torch_file_seeds()),
    }
    for target, (layer, seeds) in targets.items():
        folder = Path(sys.argv[1]) / target
        folder.mkdir(parents=True, exist_ok=True)
        folder.with_suffix(".dict").write_text(dictionary(layer))
        for number, content in enumerate(seeds):
            (folder / str(number)).write_bytes(content)


if __name__ == "__main__":
    main()

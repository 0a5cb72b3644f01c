"""zstd, bzip2 and xz give what the plain file gives."""

import bz2
import gzip
import lzma
import struct

import pyarrow as pa
import pytest

from data.corpus_probe import examples, load, refusal
from support.tiny import text_rows

CODECS = {
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "bz2": bz2.compress,
    "xz": lzma.compress,
}
every_codec = pytest.mark.parametrize("codec", CODECS)
TEXTS = [f"{row['text']} é{i}" for i, row in enumerate(text_rows(6000, 1))]
CONTENTS = {
    "txt": "\n".join(TEXTS).encode(),
    "csv": "\r\n".join(["text", *TEXTS]).encode("utf-16"),
    "jsonl": "".join(f'{{"text": "{text}"}}\n' for text in TEXTS).encode(),
}


@every_codec
@pytest.mark.parametrize("kind", CONTENTS)
def test_one_stream_or_several_give_the_plain_files_tokens(codec, kind, write, tmp_path):
    content, pack = CONTENTS[kind], CODECS[codec]
    expected = load(write(f"a.{kind}", content))["fingerprints"]
    for packed in (pack(content), pack(b"") + pack(content[:999]) + pack(content[999:])):
        path = write(f"a.{kind}.{codec}", packed)
        assert load(path, cache_dir=tmp_path)["fingerprints"] == expected


def test_a_skippable_frame_may_come_first(write):
    frame = struct.pack("<III", 0x184D2A50, 4, 0)
    assert examples(write("a.csv.zst", frame + CODECS["zst"](b"text\na\n"))) == ["a"]


@every_codec
def test_a_damaged_file_is_named(codec, write):
    packed = CODECS[codec](CONTENTS["jsonl"])
    for content, cause in [
        (packed[: len(packed) // 2], "truncated"),
        (packed[:-1], "truncated"),
        (packed + b"and then something else", "damaged"),
        (packed[:20] + bytes(50) + packed[70:], "damaged"),
    ]:
        path = write(f"a.jsonl.{codec}", content)
        said = refusal(path)
        assert said.startswith(str(path)) and f"data is {cause}" in said
    assert "compressed twice" in refusal(write("a.txt.gz", gzip.compress(packed)))


@every_codec
def test_an_endless_file_is_refused_at_the_limit(codec, write):
    path = write(f"a.txt.{codec}", CODECS[codec](b"a   \n" * 2**18) * 4096)
    assert "expands beyond the limit of 200 times" in refusal(path)


def test_a_window_that_would_take_gigabytes_is_refused(write):
    zstd = b"\x28\xb5\x2f\xfd\x00\xa8" + b"\x09\x00\x00a"  # As `zstd --long=31` starts.
    xz = lzma.compress(b"a", filters=[{"id": lzma.FILTER_LZMA2, "dict_size": 2**28, "preset": 0}])
    for name, content in (("a.txt.zst", zstd), ("a.txt.xz", xz)):
        assert "window beyond the limit of 128 MiB" in refusal(write(name, content))

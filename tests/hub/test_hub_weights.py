"""Reading weights, against the files that torch.save and safetensors write."""

import io
import json
import os
import pickle
import random
import re
import struct
import subprocess
import zipfile
from collections import OrderedDict

import pytest
import torch
from huggingface_hub import save_torch_state_dict
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from support.programs import BUILD

SAFETENSORS, BIN = "model.safetensors", "pytorch_model.bin"
INDEX = f"{SAFETENSORS}.index.json"
FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
INTEGERS = [torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool]


def run(folder, mode):
    """With 512 MB of memory and 10 s of CPU time."""
    capped = 'ulimit -d 524288 -t 10 && exec "$@"'
    command = ["bash", "-c", capped, "bash", BUILD / "hub_probe", mode, folder, folder / "out"]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60)


def assert_reads(folder, expected, mode="copy"):
    result = run(folder, mode)
    assert result.returncode == 0, result.stderr
    torch.testing.assert_close(
        load_file(folder / "out"), dict(expected), rtol=0, atol=0, equal_nan=True
    )


def error_of(folder, mode="copy"):
    result = run(folder, mode)
    assert result.returncode == 2, result.stderr
    return result.stderr


def repack(path, compression=zipfile.ZIP_STORED, change=lambda entries: None):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    change(entries)
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)


def save_zip64(tensors, folder):
    torch.save(tensors, folder / BIN)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 0)  # As in a file of more than 4 GB.
        repack(folder / BIN)


def save_legacy(tensors, folder, **options):
    torch.save(tensors, folder / BIN, _use_new_zipfile_serialization=False, **options)


TORCH_SAVERS = {
    "zip": lambda tensors, folder: torch.save(tensors, folder / BIN),
    "zip, protocol 5": lambda tensors, folder: torch.save(tensors, folder / BIN, pickle_protocol=5),
    "zip64": save_zip64,
    "legacy": save_legacy,
    "legacy, protocol 4": lambda tensors, folder: save_legacy(tensors, folder, pickle_protocol=4),
}
SAVERS = TORCH_SAVERS | {"safetensors": lambda t, folder: save_file(t, folder / SAFETENSORS)}


def sample(dtypes):
    values = torch.randn(3, 5, 7, generator=torch.Generator().manual_seed(0)) * 20
    tensors = {str(dtype): values.to(dtype) for dtype in dtypes}
    return tensors | {"scalar": torch.tensor(2.5), "empty": torch.zeros(0, 3), "ü": torch.ones(1)}


@pytest.mark.parametrize("saver", SAVERS)
def test_every_type_is_read_as_stored(tmp_path, saver):
    tensors = sample(FLOATS + INTEGERS)
    SAVERS[saver](tensors, tmp_path)
    assert_reads(tmp_path, tensors)


def test_floats_convert_as_in_torch(tmp_path):
    every_pattern = torch.arange(-(2**15), 2**15, dtype=torch.int16)
    tensors = sample(FLOATS) | {
        "halves": every_pattern.repeat(5).view(torch.float16),
        "bfloats": every_pattern.view(torch.bfloat16),
    }
    save_file(tensors, tmp_path / SAFETENSORS)
    assert_reads(tmp_path, {name: tensor.float() for name, tensor in tensors.items()}, "floats")
    with safe_open(tmp_path / "out", "pt") as written:
        assert written.metadata() == {"format": "pt"}


@pytest.mark.parametrize("dtype", [torch.uint8, *FLOATS])
def test_a_transposed_matrix_is_read_in_every_width(tmp_path, dtype):
    matrix = torch.rand(701, 302, generator=torch.Generator().manual_seed(0)) * 200
    state = {"w": matrix.to(dtype).T}
    torch.save(state, tmp_path / BIN)
    assert_reads(tmp_path, state)
    if dtype in FLOATS:
        assert_reads(tmp_path, {"w": state["w"].float()}, "floats")


@pytest.mark.parametrize("saver", TORCH_SAVERS)
def test_views_of_a_shared_storage_are_read(tmp_path, saver):
    base = torch.arange(4 * 5 * 7, dtype=torch.float16).view(4, 5, 7)
    state = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.LayerNorm(3)).state_dict()
    state.update(
        base=base,
        tied=base,
        rows=base[2:],
        permuted=base.permute(2, 0, 1),
        sliced=base[1:, ::2, 3],
        expanded=base[0, 0].expand(3, 7),
        parameter=torch.nn.Parameter(torch.eye(2)),
    )
    TORCH_SAVERS[saver](OrderedDict(state, step=2**40, name="x", rate=0.5), tmp_path)
    assert_reads(tmp_path, state)
    assert_reads(tmp_path, {name: tensor.float() for name, tensor in state.items()}, "floats")


@pytest.mark.parametrize("safe", [True, False])
def test_shards_are_joined_and_a_missing_one_is_named(tmp_path, safe):
    tensors = sample(FLOATS)
    save_torch_state_dict(dict(tensors), tmp_path, max_shard_size=900, safe_serialization=safe)
    assert_reads(tmp_path, tensors)
    shard = next(tmp_path.glob("*-00002-of-*"))
    shard.unlink()
    assert f"cannot open {shard}" in error_of(tmp_path)


def test_safetensors_is_preferred(tmp_path):
    torch.save({"w": torch.zeros(1)}, tmp_path / BIN)
    save_file({"w": torch.ones(1)}, tmp_path / SAFETENSORS)
    assert_reads(tmp_path, {"w": torch.ones(1)})


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ("{", "not a JSON object with a weight_map"),
        ('{"weight_map": {"w": 1}}', "must be a file in the same folder"),
        ('{"weight_map": {"v": "a.safetensors"}}', "tensor v in a.safetensors, which lacks it"),
        ('{"weight_map": {"w": "a.safetensors", "x": "b.safetensors"}}', "has tensor w too"),
    ],
)
def test_a_faulty_index_is_refused(tmp_path, index, message):
    for shard in "ab":
        save_file({"w": torch.ones(1)}, tmp_path / f"{shard}.safetensors")
    (tmp_path / INDEX).write_text(index)
    assert message in error_of(tmp_path)


@pytest.mark.parametrize("name", [SAFETENSORS, BIN])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        ("<!doctype html><html>", "a web page"),
        ("", "it is empty"),
        ("Entry not found", "it is not a"),
    ],
)
def test_a_placeholder_instead_of_weights_is_recognized(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    error = error_of(tmp_path)
    assert name in error
    assert message in error


def test_a_folder_without_weights_is_refused(tmp_path):
    assert "has no weights" in error_of(tmp_path)


def test_integers_are_not_taken_for_weights(tmp_path):
    save_file({"w": torch.ones(1, dtype=torch.int8)}, tmp_path / SAFETENSORS)
    assert "tensor w is I8, not floating-point" in error_of(tmp_path, "floats")


@pytest.mark.parametrize("saver", ["safetensors", "zip", "legacy"])
def test_a_truncated_file_is_refused(tmp_path, saver):
    SAVERS[saver](sample(FLOATS), tmp_path)
    (file,) = tmp_path.iterdir()
    content = file.read_bytes()
    for size in (3, 100, len(content) // 2, len(content) - 10):
        file.write_bytes(content[:size])
        assert "truncated" in error_of(tmp_path)


@pytest.mark.parametrize("saver", ["safetensors", "zip64", "legacy"])
def test_random_damage_is_read_or_refused(tmp_path, saver):
    SAVERS[saver]({"a": torch.ones(2, 3), "b": torch.ones(2)}, tmp_path)
    (file,) = tmp_path.iterdir()
    content, generator = file.read_bytes(), random.Random(0)
    for _ in range(60):
        damaged = bytearray(content)
        damaged[generator.randrange(len(content))] = generator.randrange(128)
        file.write_bytes(damaged)
        result = run(tmp_path, "copy")
        assert result.returncode in (0, 2), result.stderr


def with_length(header):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return struct.pack("<Q", len(text)) + text


def entry(start=0, end=8, **changes):
    return {"dtype": "F32", "shape": [2], "data_offsets": [start, end]} | changes


@pytest.mark.parametrize(
    ("header", "data_bytes", "message"),
    [
        ("{]", 0, "not a JSON object"),
        ("[]", 0, "not a JSON object"),
        ("[" * 100, 0, "nested too deeply"),
        (f'{{"w": {json.dumps(entry())}, "w": {json.dumps(entry())}}}', 8, "lists w twice"),
        ({"w": 3}, 0, "no valid dtype"),
        ({"w": entry(dtype="F8_E4M3")}, 8, "unsupported type F8_E4M3"),
        ({"w": entry(shape=[-2])}, 8, "no valid shape"),
        ({"w": entry(shape=[2.0])}, 8, "no valid shape"),
        ({"w": entry(shape=[2**32, 2**32])}, 8, "impossible shape"),
        ({"w": entry(shape=[3])}, 8, "needs 12 bytes for its shape [3]"),
        ({"w": entry(8, 0)}, 8, "data_offsets are [8, 0]"),
        ({"w": entry(data_offsets=[0])}, 8, "data_offsets are [0]"),
        ({"w": entry(0, 2**64 - 1)}, 8, "no valid data_offsets"),
        ({"v": entry(), "w": entry(4, 12)}, 12, "tensor w overlaps"),
        ({"v": entry(), "w": entry(12, 20)}, 20, "tensor w follows a gap"),
        ({"w": entry()}, 9, "stray bytes"),
    ],
)
def test_a_faulty_safetensors_header_is_refused(tmp_path, header, data_bytes, message):
    (tmp_path / SAFETENSORS).write_bytes(with_length(header) + bytes(data_bytes))
    assert message in error_of(tmp_path)


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("saver", [*TORCH_SAVERS, "bare pickle"])
def test_a_pickle_that_names_code_is_refused_and_never_run(tmp_path, saver):
    state = {"w": torch.ones(1), "extra": MakesFolder(tmp_path / "ran")}
    if saver == "bare pickle":
        (tmp_path / BIN).write_bytes(pickle.dumps(state["extra"]))
    else:
        TORCH_SAVERS[saver](state, tmp_path)
    assert 'its pickle references "posix.mkdir"' in error_of(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (torch.nn.Linear(1, 1), "torch.nn.modules.linear.Linear"),
        ({"model": {"w": torch.ones(1)}}, "no tensors at its top level"),
        ([torch.ones(1)], "not a state dictionary"),
    ],
)
def test_only_state_dictionaries_are_read(tmp_path, content, message):
    torch.save(content, tmp_path / BIN)
    assert message in error_of(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"compression": zipfile.ZIP_DEFLATED}, "it is compressed"),
        ({"change": lambda e: e.pop("pytorch_model/data/0")}, "tensor w has no data"),
        ({"change": lambda e: e.update({"pytorch_model/data/0": bytes(23)})}, "reaches outside"),
        ({"change": lambda e: e.pop("pytorch_model/data.pkl")}, "not one from torch.save"),
    ],
)
def test_a_faulty_archive_is_refused(tmp_path, options, message):
    torch.save({"w": torch.ones(2, 3).T}, tmp_path / BIN)
    repack(tmp_path / BIN, **options)
    assert message in error_of(tmp_path)


def test_an_entry_that_is_not_where_the_directory_says_is_refused(tmp_path):
    content = bytearray(archive_of(state_of(tensor_of())))
    content[content.rindex(b"PK\1\2") + 42] += 2  # The offset of the last entry's header.
    (tmp_path / BIN).write_bytes(content)
    assert "corrupt" in error_of(tmp_path)


def test_an_entry_without_its_header_is_refused(tmp_path):
    content = archive_of(state_of(tensor_of()))
    header = content.rindex(b"PK\3\4")
    (tmp_path / BIN).write_bytes(content[:header] + bytes(30) + content[header + 30 :])
    assert "corrupt" in error_of(tmp_path)


@pytest.mark.parametrize("shard", ["../a.safetensors", "b/../../a.safetensors", "{}/a.safetensors"])
def test_an_index_cannot_reach_outside_its_folder(tmp_path, shard):
    save_file({"w": torch.ones(1)}, tmp_path / "a.safetensors")
    (tmp_path / "model" / "b").mkdir(parents=True)
    index = {"weight_map": {"w": shard.format(tmp_path)}}
    (tmp_path / "model" / INDEX).write_text(json.dumps(index))
    assert "must be a file in the same folder" in error_of(tmp_path / "model")


def test_an_archive_cannot_reach_outside_itself(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    (tmp_path / "outside").write_bytes(struct.pack("<f", 7))
    (folder / BIN).write_bytes(
        archive_of(state_of(tensor_of(key=text_of(str(tmp_path / "outside")))))
    )
    assert "tensor w has no data" in error_of(folder)

    torch.save({"w": torch.ones(1)}, folder / BIN)
    strays = {name: b"x" for name in ("../outside", "../new", str(tmp_path / "new"))}
    repack(folder / BIN, change=lambda entries: entries.update(strays))
    assert_reads(folder, {"w": torch.ones(1)})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "outside"]
    assert (tmp_path / "outside").read_bytes() == struct.pack("<f", 7)


def text_of(text):
    return pickle.BINUNICODE + struct.pack("<I", len(text)) + text.encode()


def tensor_of(shape=(1,), key=b"U\1" + b"0"):
    """The pickle of a tensor that repeats one float. torch.save cannot write every such shape."""
    sizes = b"".join(b"\x8a\x08" + struct.pack("<q", size) for size in shape)
    storage = b"(" + text_of("storage") + b"ctorch\nFloatStorage\n" + key + b"tQ"
    arguments = storage + b"K\0(" + sizes + b"t(" + b"K\0" * len(shape) + b"t"
    return b"ctorch._utils\n_rebuild_tensor_v2\n(" + arguments + b"tR"


def state_of(tensor, name="w", repeats=0):
    return b"\x80\2}(" + text_of(name) + b"q\0" + tensor + b"q\1" + b"h\0h\1" * repeats + b"u."


def archive_of(pickled):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("a/data.pkl", pickled)
        archive.writestr("a/data/0", bytes(4))
    return out.getvalue()


def zip64_end(entries):
    record = b"PK\6\6" + bytes(28) + struct.pack("<3Q", entries, 0, 0)
    return record + b"PK\6\7" + bytes(16) + b"PK\5\6" + bytes(18)


def long_directory():
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for number in range(1100):
            info = zipfile.ZipInfo(str(number))
            info.comment = b"x" * 65_000
            archive.writestr(info, b"")
    return out.getvalue()


def many_tensors(count):
    return "{" + ",".join(f'"{i}":{{}}' for i in range(count)) + "}"


PAST_A_LIMIT = {
    "header bytes": (SAFETENSORS, lambda: struct.pack("<Q", 10**8 + 1), "limit is 100000000"),
    "header depth": (SAFETENSORS, lambda: with_length("[" * 10**7), "limit is 8 levels"),
    "header values": (SAFETENSORS, lambda: with_length("[" + "{}," * 10**7), "limit of 1000000"),
    "header tensors": (SAFETENSORS, lambda: with_length(many_tensors(100_001)), "limit of 100000"),
    "header name": (SAFETENSORS, lambda: with_length({"w" * 1025: entry()}), "limit of 1024"),
    "header axes": (SAFETENSORS, lambda: with_length({"w": entry(shape=[1] * 17)}), "limit of 16"),
    "index depth": (INDEX, lambda: b"[" * 10**7, "limit is 8 levels"),
    "index values": (INDEX, lambda: b"[" + b"{}," * 10**7, "limit of 1000000"),
    "zip entries": (BIN, lambda: zip64_end(200_001), "limit of 200000"),
    "zip directory": (BIN, long_directory, "limit of 64 MiB"),
    "pickle depth": (BIN, lambda: b"\x80\2N" + b"\x85" * 10**7, "limit of 4000000"),
    "pickle tensors": (
        BIN,
        lambda: archive_of(state_of(tensor_of(), "w" * 1000, repeats=10**6)),
        "limit of 100000",
    ),
    "pickle name": (BIN, lambda: archive_of(state_of(tensor_of(), "w" * 1025)), "limit of 1024"),
    "pickle axes": (BIN, lambda: archive_of(state_of(tensor_of([1] * 17))), "limit of 16"),
    "pickle elements": (BIN, lambda: archive_of(state_of(tensor_of([2**24 + 1] * 2))), "2^48"),
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused_within_the_caps(tmp_path, case):
    name, content, message = PAST_A_LIMIT[case]
    (tmp_path / name).write_bytes(content())
    error = error_of(tmp_path)
    (tmp_path / name).unlink()
    assert name in error
    assert re.search(rf"{re.escape(message)}\b", error), error


def test_a_huge_index_is_refused_unread(tmp_path):
    with (tmp_path / INDEX).open("wb") as sparse:
        sparse.truncate(4 << 30)
    assert "larger than the limit of 100000000 bytes" in error_of(tmp_path)


def test_a_header_at_the_limit_is_read_to_its_end_within_the_caps(tmp_path):
    header = {str(i): entry(0, 0, shape=[0, 2]) for i in range(100_000)}
    (tmp_path / SAFETENSORS).write_bytes(with_length(header) + b"x")
    assert "1 stray bytes follow the last tensor" in error_of(tmp_path)

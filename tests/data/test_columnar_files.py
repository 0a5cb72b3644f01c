"""Parquet and Arrow files give pyarrow's values, and what is wrong with one is named."""

import base64
import csv
import datetime
import decimal
import gzip
import json
import random

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather
from pyarrow.parquet import encryption

from data.corpus_probe import attempt, examples, load, refusal
from support.tiny import text_rows

PUBLISHED = """alltypes_dictionary alltypes_plain.snappy datapage_v2.snappy delta_byte_array
delta_encoding_optional_column delta_length_byte_array list_columns lz4_raw_compressed
nulls.snappy"""
ROWS = text_rows(3000, 1)
TEXTS = [row["text"] for row in ROWS]


def write_stream(table, path, rows=500):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, rows)


WRITERS = {
    "a.parquet": lambda table, path: pq.write_table(table, path, row_group_size=700),
    "a.arrow": write_stream,
    "a.feather": lambda table, path: feather.write_feather(table, path, chunksize=700),
}
every_format = pytest.mark.parametrize("name", WRITERS)


def saved(folder, name, columns):
    WRITERS[name](pa.table(columns), folder / name)
    return folder / name


def values(path, names):
    return load(path, kept=True, keep_columns=json.dumps(list(names)))


def as_json(value):
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_json(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value


@pytest.mark.parametrize("name", PUBLISHED.split())
def test_apaches_test_files_give_pyarrows_values(name, shared_data):
    path = shared_data / "parquet-testing" / f"{name}.parquet"
    table = pq.read_table(path)
    rows = values(path, table.column_names)
    for field in table.schema:
        if pa.types.is_timestamp(field.type):
            for row in rows:
                row[field.name] = pd.Timestamp(row[field.name])
    assert rows == as_json(table.to_pylist())


def test_a_published_column_is_trained_on_as_its_makers_expect(shared_data):
    folder = shared_data / "parquet-testing"
    with (folder / "delta_byte_array_expect.csv").open() as file:
        expected = [row["c_email_address"] for row in csv.DictReader(file)]
    found = examples(folder / "delta_byte_array.parquet", text_column="c_email_address")
    assert found == [text for text in expected if text]


@every_format
def test_every_type_has_its_json_value(name, tmp_path):
    nested = [{"a": [[1, None], []], "b": {"c": 'é"\n'}}, None]
    cases = {
        "large": (pa.array(["é", None], pa.large_string()), None),
        "view": (pa.array(["more than twelve bytes", ""], pa.string_view()), None),
        "category": (pa.array(["x", None]).dictionary_encode(), None),
        "unsigned": (pa.array([2**64 - 1, 0], pa.uint64()), None),
        "small": (pa.array([-128, 65], pa.int8()), None),
        "half": (pa.array([0.5, None], pa.float16()), None),
        "single": (pa.array([0.1, -2], pa.float32()), None),
        "gap": (pa.array([1e300, float("nan")]), [1e300, None]),
        "money": (pa.array([decimal.Decimal("-1.25"), None]), [-1.25, None]),
        "day": (pa.array([datetime.date(2024, 2, 29), None]), ["2024-02-29", None]),
        "nothing": (pa.nulls(2), None),
        "nested": (pa.array(nested), None),
        "fixed": (pa.array([[1, 2], [3, 4]], pa.list_(pa.int32(), 2)), None),
        "long": (pa.array([["a"], []], pa.large_list(pa.string())), None),
        "map": (pa.array([[(1, "a")], []], pa.map_(pa.int8(), pa.string())), [{"1": "a"}, {}]),
        "json": (pa.array(['{"a": [1, null]}', '"b"'], pa.json_()), [{"a": [1, None]}, "b"]),
    }
    path = saved(tmp_path, name, {key: array for key, (array, _) in cases.items()})
    rows = values(path, cases)
    for key, (array, expected) in cases.items():
        assert [row[key] for row in rows] == (expected or array.to_pylist()), key


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
def test_every_codec_is_read(codec, tmp_path):
    pq.write_table(pa.table({"text": TEXTS}), tmp_path / "a.parquet", compression=codec)
    assert examples(tmp_path / "a.parquet") == TEXTS


def test_pandas_index_and_its_name_for_a_compressed_file_change_nothing(tmp_path):
    frame = pd.DataFrame({"body": TEXTS[:9]}).sample(frac=1, random_state=0)
    frame.to_parquet(tmp_path / "df.parquet.gzip", compression="gzip")
    assert "__index_level_0__" in pq.read_schema(tmp_path / "df.parquet.gzip").names
    assert examples(tmp_path / "df.parquet.gzip") == list(frame["body"])


def overwrite_column(path, column):
    chunk = pq.read_metadata(path).row_group(0).column(column)
    with path.open("r+b") as file:
        file.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
        file.write(b"\xff" * chunk.total_compressed_size)


def test_an_unused_column_is_neither_decoded_nor_hashed(tmp_path):
    path = saved(tmp_path, "a.parquet", {"image": [{"bytes": b"\xff"}] * 9, "text": TEXTS[:9]})
    assert not load(path, cache_dir=tmp_path)["reused"]
    overwrite_column(path, 0)
    assert load(path, cache_dir=tmp_path)["reused"]
    assert examples(path) == TEXTS[:9]
    overwrite_column(path, 1)
    assert f"{path} is damaged" in refusal(path, cache_dir=tmp_path)


@every_format
def test_a_changed_value_is_not_taken_from_the_cache(name, tmp_path):
    for middle in ("b", "c"):
        path = saved(tmp_path, name, {"text": ["a", middle, "z"]})
        assert examples(path, cache_dir=tmp_path) == ["a", middle, "z"]


def test_files_of_several_formats_share_the_first_ones_columns(tmp_path, write):
    first = write("a.jsonl", '{"body": "a"}\n')
    second = saved(tmp_path, "a.parquet", {"text": ["no"], "body": ["b"]})
    empty = saved(tmp_path, "a.arrow", {"body": pa.array([], pa.string())})
    assert examples(f"{first},{second},{empty}", cache_dir=tmp_path) == ["a", "b"]


def test_memory_does_not_grow_with_a_row_group(tmp_path):
    draw = random.Random(0)
    peaks = []
    for rows in (2_000, 20_000):
        texts = [draw.randbytes(1000).hex() for _ in range(rows)]
        pq.write_table(pa.table({"text": texts}), tmp_path / "a.parquet", row_group_size=rows)
        peaks.append(load(tmp_path / "a.parquet", max_length=2)["peak_bytes"])
    assert peaks[1] - peaks[0] < 18e6  # Half of what the texts add.


@every_format
@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([b"a", b"\xff"], "row 2: in the column 'text', these bytes are not UTF-8"),
        ([1.0, float("inf")], "row 2: in the column 'text', a finite number is needed"),
        ([None, ["a"]], "row 2: in the column 'text', a text or a number is needed"),
        ([[{"role": "user"}]], "name this column in messages_column"),
        (pa.array(["1", "{"], pa.json_()), "row 2: in the column 'text', '{' is not valid JSON"),
        (["a", "x" * 65 * 2**20], "row 2: in the column 'text', the record is larger than the"),
    ],
    ids=["bytes", "infinity", "list", "chat", "json", "size"],
)
def test_a_bad_value_is_named_by_row_and_column(name, column, message, tmp_path):
    path = saved(tmp_path, name, {"text": column})
    said = refusal(path)
    assert said.startswith(str(path)) and message in said


def test_a_bad_label_and_a_missing_column_are_named(tmp_path):
    path = saved(tmp_path, "a.parquet", {"a": ["x", "y"], "b": ["x", "y"], "label": [1, 7]})
    assert f"{path}, row 2: the label 7 is outside" in refusal(path, task="cross_encoder")
    assert f"{path}: text_column names 'c', but there is no" in refusal(path, text_column="c")


@every_format
def test_a_file_that_is_cut_off_anywhere_is_refused(name, tmp_path):
    path = saved(tmp_path, name, {"text": TEXTS})
    whole = path.read_bytes()
    for size in (0, 3, 7, len(whole) // 2, len(whole) - 8, len(whole) - 1):
        path.write_bytes(whole[:size])
        assert refusal(path).startswith(f"{path} is ")


@every_format
def test_damage_anywhere_ends_in_a_result_or_an_error_that_names_the_file(name, tmp_path):
    path = saved(tmp_path, name, {"text": TEXTS[:20], "more": [[{"a": 1}]] * 20})
    whole, refused = path.read_bytes(), 0
    for place in range(0, len(whole), len(whole) // 25):
        path.write_bytes(whole[:place] + b"\xfe\xff\xff\x7f" + whole[place + 4 :])
        result = attempt(path, {}, capped=True)
        assert result.returncode == 0 or (result.returncode == 2 and str(path) in result.stderr)
        refused += result.returncode == 2
    assert refused > 3


def test_a_pages_checksum_is_verified(tmp_path):
    path = tmp_path / "a.parquet"
    options = {"compression": "none", "write_page_checksum": True, "write_statistics": False}
    pq.write_table(pa.table({"text": ["a red fox"]}), path, **options)
    path.write_bytes(path.read_bytes().replace(b"fox", b"box"))
    assert "checksum" in refusal(path)


class MockKms(encryption.KmsClient):
    def wrap_key(self, key, _name):
        return base64.b64encode(key)


@pytest.mark.parametrize("plaintext_footer", [True, False])
@pytest.mark.parametrize("column", ["text", "unused"])
def test_an_encrypted_file_is_refused(column, plaintext_footer, tmp_path):
    settings = encryption.EncryptionConfiguration(
        footer_key="footer", column_keys={"column": [column]}, plaintext_footer=plaintext_footer
    )
    properties = encryption.CryptoFactory(lambda _: MockKms()).file_encryption_properties(
        encryption.KmsConnectionConfig(), settings
    )
    path = tmp_path / "a.parquet"
    table = pa.table({"text": ["a"], "unused": ["b"]})
    pq.write_table(table, path, encryption_properties=properties)
    assert refusal(path).startswith(f"{path} is an encrypted Parquet file")


def test_two_streams_in_one_file_are_not_read_as_the_first(tmp_path):
    path = saved(tmp_path, "a.arrow", {"text": ["a"]})
    path.write_bytes(path.read_bytes() * 2)
    assert "more follows the end of the stream" in refusal(path)


def test_a_wrong_name_or_wrapping_is_explained(tmp_path, write):
    content = saved(tmp_path, "a.parquet", {"text": ["a"]}).read_bytes()
    assert "under a name that ends in .parquet" in refusal(write("a.jsonl", content))
    assert "compressed as a whole" in refusal(write("a.parquet.gz", gzip.compress(content)))
    assert "git lfs pull" in refusal(write("b.parquet", "version https://git-lfs.github.com/"))


@pytest.mark.parametrize(
    "column",
    [
        lambda: pa.DictionaryArray.from_arrays([0] * 1000, [" " * 2**20]),
        lambda: pa.ListArray.from_arrays(
            [0, 600], pa.DictionaryArray.from_arrays([0] * 600, ["x" * 2**20])
        ),
        lambda: pa.nulls(10**8, pa.string()),
        lambda: pa.ListArray.from_arrays([0, 10**8], pa.nulls(10**8)),
    ],
    ids=["repeats", "repeats in a row", "rows", "items"],
)
def test_a_small_file_that_expands_without_end_is_refused_at_the_limit(column, tmp_path):
    path = tmp_path / "a.parquet"
    options = {"compression": "zstd", "store_schema": False, "row_group_size": 2**26}
    pq.write_table(pa.table({"text": column()}), path, **options)
    said = refusal(path)
    assert said.startswith(str(path)) and "the limit of" in said


def test_a_field_inside_a_null_is_null(tmp_path, write):
    rows = [{"a": {"b": {"c": "x"}}}, {"a": {"b": None}}, {"a": None}]
    lines = write("a.jsonl", "\n".join(map(json.dumps, rows)))
    for path in (lines, saved(tmp_path, "a.parquet", pa.Table.from_pylist(rows))):
        assert values(path, ["a.b.c"]) == [{"a.b.c": "x"}, {"a.b.c": None}, {"a.b.c": None}]
        assert "names 'a.d', but there is no such column" in refusal(path, text_column="a.d")

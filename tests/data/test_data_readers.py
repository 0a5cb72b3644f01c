"""Files as users bring them give the examples of the clean file, or a message with the cause."""

import csv
import gzip
import io
import json
import random

import pytest

from data.corpus_probe import examples, load, refusal

PAIRS = {"task": "cross_encoder"}
TEXTS = ["Grüße, Welt", 'zwei\n"Zeilen"', "„groß“ für 5 €"]
CLEAN = {
    "a.csv": 'id,text\n1,"Grüße, Welt"\n2,"zwei\n""Zeilen"""\n3,„groß“ für 5 €\n',
    "a.tsv": 'id\ttext\n1\tGrüße, Welt\n2\t"zwei\n""Zeilen"""\n3\t„groß“ für 5 €\n',
    "a.jsonl": "".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in TEXTS),
    "a.json": json.dumps([{"text": text} for text in TEXTS], ensure_ascii=False, indent=1) + "\n",
}
SAVED_AS = {
    "plain": lambda text: text.encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "unmarked utf-16": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "no last newline": lambda text: text.rstrip().encode(),
    "blank rows": lambda text: f"\n{text}\n  \n\n".encode(),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_every_format_reads_the_same_however_it_is_saved(write, how):
    for name, text in CLEAN.items():
        content = SAVED_AS[how](text)
        for path in write(name, content), write(name.upper() + ".gz", gzip.compress(content)):
            corpus = load(path)
            assert corpus["examples"] == TEXTS, path
            assert corpus["skipped"] == 0
            assert len(corpus["warnings"]) == (how == "windows-1252")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gb18030"])
def test_characters_and_line_ends_survive_the_edges_of_buffers(write, encoding):
    text = "ü😀中 a\n" * 70_000
    path = write("a.txt", text.replace("\n", "\r\n").encode(encoding))
    assert "".join(examples(path, encoding=encoding, block_size=2**20, threads=3)) == text


def test_latin_1_that_is_in_places_valid_utf_8_is_still_latin_1(write):
    text = "»groß« ist\nschön\n"
    assert examples(write("a.txt", text.encode("latin-1"))) == [text]


@pytest.mark.parametrize("encoding", ["latin-1", "cp1251", "shift_jis", "utf_16_le", "utf8"])
def test_encoding_takes_the_names_that_python_has(write, encoding):
    text = {"latin-1": "schön"}.get(encoding, "Привет")
    corpus = load(write("a.txt", text.encode(encoding)), encoding=encoding)
    assert (corpus["examples"], corpus["warnings"]) == ([text], [])


@pytest.mark.parametrize(
    "table",
    [
        'text1,text2,score\n"a, b",c,0.5\nd,e;f,0.25\n',
        'text1;text2;score\na, b;c;0,5\nd;"e;f";0,250\n',
        'sep=;\ntext1;text2;score\na, b;c;0,5\nd;"e;f";0,25\n',
        "text1\ttext2\tscore\na, b\tc\t5e-1\nd\te;f\t.25\n",
        'My pairs,,\n,,\ntext1,text2,score\n"a, b",c,0.5\nd,e;f,0.25\n',
        '# Exported, today\nleft,right,label\n"a, b",c,0.5\nd,e;f,0.25\n',
        'SCORE ,Text 2,Text_1\n0.5,c,"a, b"\n0.25,e;f,d\n',
        'text1, text2, score\nx, "", 1\n"a, b", "c", 0.5\nd, e;f, 0.25\n',
        ',text1,text2,score,\n0,"a, b",c,0.5,\n1,d,e;f,0.25,\n,,,,\n',
    ],
)
def test_table_layouts(write, table):
    assert examples(write("a.csv", table), **PAIRS) == [["a, b", "c", 0.5], ["d", "e;f", 0.25]]


@pytest.mark.parametrize(
    "table", ["a, b;c;0,5\nd;e, f;1\n", 'x,y,label\n"a, b",c,0.5\nd,"e, f",1\n']
)
def test_column_names_stand_in_for_a_header(write, table):
    found = examples(write("a.csv", table), column_names="x,y,label", **PAIRS)
    assert found == [["a, b", "c", 0.5], ["d", "e, f", 1]]


@pytest.mark.parametrize("top", ["sep=;\n", "# Exported; today\n# by me\n\n"])
def test_remarks_above_a_table_without_a_header_are_ignored_with_a_warning(write, top):
    corpus = load(write("a.csv", top + "#a;b;1\nc;d;0\ne;f;0\n"), column_names="x,y,label", **PAIRS)
    assert corpus["examples"] == [["#a", "b", 1], ["c", "d", 0], ["e", "f", 0]]
    assert "first row is on line" in corpus["warnings"][0]


def test_a_lone_header_that_may_be_a_text_gets_a_warning(write):
    path = write("a.csv", "Good morning\nHello there\n")
    assert "'Good morning'" in load(path)["warnings"][0]
    assert load(path, text_column="Good morning")["warnings"] == []
    assert examples(path, column_names="text") == ["Good morning", "Hello there"]


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.csv", ";"), ("a.tsv", "\t")])
def test_cells_that_pandas_would_convert_stay_text(write, name, separator):
    cells = ["null", "NA", "N/A", "None", "007", "1.50", "TRUE", "2024-01-02", '5" disk']
    table = "".join(f"{cell}{separator}1\n" for cell in ["text", *cells])
    assert examples(write(name, table)) == cells


def test_tables_joined_with_their_headers(write):
    corpus = load(write("a.csv", '"id","text"\r\n1,a\r\n2,text\r\n'.encode("utf-8-sig") * 3))
    assert corpus["examples"] == ["a", "text"] * 3
    (warning,) = corpus["warnings"]
    assert "line 4 repeats the header" in warning


def test_json_lines_joined_with_their_byte_order_marks(write):
    assert examples(write("a.jsonl", '{"text": "a"}\r\n'.encode("utf-8-sig") * 2)) == ["a", "a"]


@pytest.mark.parametrize(
    "cells",
    [
        ["null", "NA", "007", "1e5", "nan", " x "],
        ['"Hello', "plain", 'end"', '"Hi" she said', '"whole"', '5" disk'],
        ['"whole"', "plain"],
    ],
)
def test_cells_of_a_tsv_stay_text(write, cells):
    table = "text\tid\n" + "".join(f"{cell}\t1\n" for cell in cells)
    assert examples(write("a.tsv", table)) == cells
    assert examples(write("a.txt", table), text_column="text") == cells


def test_the_only_column_is_the_text_commas_and_all(write):
    assert examples(write("a.csv", 'story\none, two\n"three"\n007\n')) == [
        "one, two",
        "three",
        "007",
    ]


@pytest.mark.parametrize(
    "title", ["My stories\n\n", 'My stories\n""\n', "# Exported\n# by me\n", "sep=,\n"]
)
def test_a_title_above_the_only_column_is_ignored_with_a_warning(write, title):
    corpus = load(write("a.csv", title + "story\none\ntwo\n"))
    assert corpus["examples"] == ["one", "two"]
    assert "header is on line" in corpus["warnings"][0]


def test_rows_of_bare_separators_are_blank_rows(write):
    corpus = load(write("a.csv", "id,text\n1,a\n,\n2,\n,\n"))
    assert (corpus["examples"], corpus["skipped"]) == (["a"], 1)


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", "q,d,gold\na,b,1\n"), ("a.jsonl", '{"q": "a", "d": "b", "gold": 1}')],
)
def test_a_column_that_is_taken_for_being_left_over_is_named(write, name, content):
    path = write(name, content)
    assert load(path, label_column="gold", **PAIRS)["warnings"] == [
        f"{path}: pair_columns is not set; using 'q' and 'd'"
    ]
    assert load(path, pair_columns="q,d", **PAIRS)["warnings"] == [
        f"{path}: label_column is not set; using 'gold'"
    ]


def test_text_column_text_leaves_a_plain_text_file_as_it_is(write):
    assert examples(write("a.txt", "one, two\nthree\n"), text_column="text") == [
        "one, two\nthree\n"
    ]


@pytest.mark.parametrize(
    "content",
    [
        '{"version": [1], "data": [{"text": "a]"}, {"text": 7}], "more": {"x": [{}]}}',
        '{"text": "a]", "turns": [{"x": 1}]}\n{"Text": "7"}\n{"text": null}\n',
        '[{"body": "a]"}, {"id": 2, "body": "7"}]',
        '["a]", "7"]',
    ],
)
def test_json_layouts(write, content):
    assert examples(write("a.json", content)) == ["a]", "7"]


@pytest.mark.parametrize(
    ("name", "content", "keys"),
    [
        ("a.jsonl", '["a", "b"]\n["", ""]\n["c", null]\n', {"pair_columns": "x,y"}),
        ("a.json", '[["a", "b"], ["", ""], ["c", ""]]', {}),
        ("a.csv", "q,label,d\na,1,b\n,,\nc,7,\n", {}),
        ("a.csv", "a,b\n,\nc,\n", {"column_names": "x,y,score", "pair_columns": "x,y"}),
    ],
)
def test_every_pair_to_score_is_kept_and_needs_no_label(write, name, content, keys):
    found = examples(write(name, content), score=True, **keys)
    assert [pair[:2] for pair in found] == [["a", "b"], ["", ""], ["c", ""]]


@pytest.mark.parametrize(
    ("name", "content", "keys", "causes"),
    [
        ("a.csv", "id,a,b\n1,x,y\n", {"text_column": "c"}, ["line 1", "text_column", "'a', 'b'"]),
        ("a.csv", "type,body\ntext,x\n", {}, ["line 1", "set text_column", "'type', 'body'"]),
        ("a.csv", "text,text\nx,y\n", {"text_column": "text"}, ["more than one"]),
        ("a.csv", "a,b,c,label\nx,y,z,1\n", PAIRS, ["set pair_columns"]),
        ("a.csv", "text1,text2,label,score\nx,y,1,1\n", PAIRS, ["set label_column"]),
        ("a.csv", "A dog.,A cat.,0.5\nx,y,1\n", PAIRS, ["line 1", "column_names"]),
        ("a.csv", "This is a sentence.\nAnd so is this.\n", {}, ["column_names"]),
        ("a.csv", "x,y,1\n", {"column_names": "text,b"}, ["3 cell", "column_names has 2"]),
        ("a.csv", 'id,text\n1,x\n2,"y\n3,z\n', {}, ["line 3", "never closed"]),
        ("a.csv", 'id,text\n1,"x\n2,"y"\n', {}, ["line 2", "not closed"]),
        ("a.csv", 'id,text\n1,"x\ny"\n2,y,z\n', {}, ["line 4", "3 cells"]),
        ("a.csv", "id,text\n1,x\ny\n", {}, ["line 3", "1 cell"]),
        ("a.csv", 'a,b,label\nx,y,1\nx,y,"1,000"\n', PAIRS, ["line 3", "'1,000'"]),
        ("a.csv", "```csv\ntext\nx\n```\n", {}, ["line 1", "code fence"]),
        ("a.jsonl", '\n```json\n{"text": "x"}\n```\n', {}, ["line 2", "code fence"]),
        ("a.csv", "\n\n<!DOCTYPE html>\n<html>\n", {}, ["line 3", "web page"]),
        ("a.csv", "今天很好。\n明天下雨。\n", {}, ["column_names"]),
        ("a.json", '{"text": {"0": "x", "1": "y"}}', {}, ["line 1", "orient='records'"]),
        ("a.jsonl", '{"messages": [{"role": "user"}]}', {}, ["line 1", "messages_column"]),
        ("a.jsonl", '{"text": "x"}\n\0\0\0', {}, ["line 2", "'???'", "commas"]),
        ("a.txt", "{\\rtf1\\ansi x}", {}, ["Rich Text"]),
        ("a.txt.gz", gzip.compress(gzip.compress(b"abc", mtime=0), mtime=0), {}, ["twice"]),
        ("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", {}, ["Excel", "CSV"]),
        ("a.parquet", "Entry not found", {}, ["'Entry not found'", "download it again"]),
        ("a.csv", "", {}, ["train_file is empty"]),
        ("a.jsonl", '{"text": "x"}\n{"text": "y"\n{"text": "z"}\n', {}, ["line 2", "JSON"]),
        ("a.jsonl", '{"text": "x"}\n\n{"text": "y}\n', {}, ["line 3", "quote"]),
        ("a.jsonl", '{"text": "x"}\n{"text": "y", "n": }\n', {}, ["line 2", "JSON"]),
        ("a.jsonl", '{"text": "x"}\n{"other": "y"}\n', {}, ["line 2", "'text'", "'other'"]),
        ("a.jsonl", '{"text": ["x"]}\n', {}, ["line 1", '["x"]']),
        ("a.json", '[\n{"text": "x"},\n{"text": "y"}', {}, ["line 3", "truncated"]),
        ("a.json", '{"train": [{"text": "x"}], "test": [{}]}', {}, ["several", "train", "test"]),
        ("a.txt", "schön\nx\n".encode() + b"gr\xfcn\n", {}, ["line 3", "line 1", "encoding"]),
        ("a.txt", b"x\r\ngr\xfcn\r\n" + "schön".encode(), {}, ["line 2", "line 3"]),
        ("a.txt", b"x\ngr\xfcn\n", {"encoding": "utf-8"}, ["line 2", "UTF-8"]),
        ("a.txt", b"x\ngr\xfcn\n", {"encoding": "ascii"}, ["line 2", "ascii"]),
        ("a.txt", ("привет мир " * 9).encode("cp1251"), {}, ["set `encoding`"]),
        ("a.txt", "abc".encode("utf-16")[:-1], {}, ["line 1", "UTF-16"]),
        ("a.txt.gz", gzip.compress(b"abc" * 99, mtime=0)[:-9], {}, ["truncated"]),
        ("a.parquet", b"PAR1\x15\x04\x15", {}, ["truncated"]),
        ("a.xlsx", b"PK\x03\x04\x14\x00", {}, ["Excel", "CSV"]),
        ("a.csv", "version https://git-lfs.github.com/spec/v1\n", {}, ["git lfs pull"]),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(write, name, content, keys, causes):
    message = refusal(write(name, content), **keys)
    for cause in [name, *causes]:
        assert cause in message


@pytest.mark.parametrize("seed", range(15))
def test_random_records_come_back_as_python_wrote_them(write, seed):
    rng = random.Random(seed)
    rows = [
        ["".join(rng.choices(' ,;\t\n"\\|{}[]aä😀', k=rng.randrange(8))) for _ in range(3)]
        for _ in range(rng.randrange(5, 80))
    ]
    names = rng.sample(["a", "b", "text"], 3)
    texts = [row[names.index("text")] for row in rows]
    expected = [text for text in texts if text.strip()]
    for name, separator in ("a.csv", ","), ("a.csv", ";"), ("a.tsv", "\t"):
        table = io.StringIO()
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        csv.writer(table, delimiter=separator, quoting=quoting).writerows([names, *rows])
        assert examples(write(name, table.getvalue())) == expected
    objects = [dict(zip(names, row, strict=True)) for row in rows]
    assert examples(write("a.jsonl", "\n".join(map(json.dumps, objects)))) == expected
    assert examples(write("a.json", json.dumps({"rows": objects}, indent=seed % 3))) == expected


@pytest.mark.parametrize("seed", range(4))
def test_random_text_comes_back_in_any_encoding_and_line_ends(write, seed):
    rng = random.Random(seed)
    words = ["a", "ä", "中", "😀", " ", "  ", "\t", "\n", "\n\n", "x" * 300]
    text = "a" + "".join(rng.choices(words, k=rng.randrange(5_000, 15_000)))
    encoding = ["utf-8", "utf-8-sig", "utf-16", "utf-32"][seed]
    content = text.replace("\n", rng.choice(["\r\n", "\r"])).encode(encoding)
    cut = rng.randrange(len(content))
    members = gzip.compress(content[:cut]) + gzip.compress(content[cut:])
    lines = [line for line in text.split("\n") if line.strip()]
    for path in write("a.txt", content), write("a.txt.gz", members):
        assert examples(path, block_size=2**20, threads=1 + seed) == [text]
        assert examples(path, line_by_line=True, threads=1 + seed) == lines


@pytest.mark.parametrize(
    ("name", "start", "row"),
    [
        ("a.txt", "", "{}\n"),
        ("a.csv", "id,text\n", "1,{}\n"),
        ("a.json", '{"rows": [', '{{"text": "{}"}},'),
    ],
)
def test_memory_does_not_grow_with_the_corpus(write, tmp_path, name, start, row):
    peaks = []
    for rows in 4_000, 24_000:
        end = '{"text": "x"}]}' if name == "a.json" else ""
        path = write(name, start + row.format("word " * 100) * rows + end)
        peaks.append(load(path, max_train_samples=1, cache_dir=tmp_path / "cache")["peak_bytes"])
    # The larger file has 10 MB more text, and 40 MB more tokens.
    assert peaks[1] - peaks[0] < 5e6

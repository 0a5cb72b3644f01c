"""Bytes give the text that Python's codecs give, or a message with the cause."""

import struct

import pytest

from data.corpus_probe import load, refusal

WIDE = ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
POLISH = "Wczoraj poszliśmy nad rzekę, żeby zobaczyć, jak się zmieniła po długiej zimie.\n"
RUSSIAN = "Вчера мы ходили на реку посмотреть, как она изменилась после долгой зимы.\n"


def read(write, content, **keys):
    corpus = load(write("a.txt", content), **keys)
    return "".join(corpus["examples"]), corpus["warnings"]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("utf-8-sig", "schön"),
        ("UTF_8", "schön"),
        ("Latin_1", "schön\x80"),
        ("iso8859_15", "5 €"),
        ("iso-8859-16", "București"),
        ("mac_roman", "schön"),
        ("cp437", "5 µm"),
        ("cp1250", POLISH),
        ("koi8_r", RUSSIAN),
        ("cp874", "ไทย…"),
        ("shiftjis", "十時〜十一時"),
        ("cp932", "①C:\\表"),
        ("euc_jp", "十時〜十一時"),
        ("gb18030", "中文😀"),
        ("big5", "中文•"),
        ("cp949", "똠방각하\\"),
        ("utf_16_be", "今天很好"),
        ("utf_32_le", "今天很好"),
    ],
)
def test_a_name_means_what_it_means_in_python(write, encoding, text):
    assert read(write, text.encode(encoding), encoding=encoding) == (text, [])


@pytest.mark.parametrize("encoding", ["klingon", "x-ms-cp932"])
def test_an_unknown_name_is_not_taken_for_a_related_encoding(write, encoding):
    assert f"'{encoding}' is not known" in refusal(write("a.txt", "a"), encoding=encoding)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_by_name_takes_its_byte_order_from_the_text(write, encoding):
    assert read(write, POLISH.encode(encoding), encoding="utf-16") == (POLISH, [])


@pytest.mark.parametrize("encoding", ["utf-8", *WIDE])
def test_a_mark_decides_before_the_name(write, encoding):
    assert read(write, f"\ufeff{RUSSIAN}".encode(encoding), encoding="latin-1") == (RUSSIAN, [])


@pytest.mark.parametrize("encoding", WIDE)
@pytest.mark.parametrize("text", ["a\n", POLISH, "一" * 20 + POLISH, "今天很好" * 9 + POLISH])
def test_utf_16_and_32_need_no_mark(write, encoding, text):
    assert read(write, text.encode(encoding)) == (text, [])


@pytest.mark.parametrize(
    "content", [b"ab\0cdef\n", b"text\n" + bytes(500), RUSSIAN.replace(" ", "").encode("utf-16-le")]
)
def test_utf_8_with_zero_bytes_gets_a_warning(write, content):
    text, (warning,) = read(write, content)
    assert text == content.decode()
    assert "if it is UTF-16" in warning


def test_the_mark_of_utf_7_is_text(write):
    assert read(write, b"+/v8 a+b") == ("+/v8 a+b", [])


@pytest.mark.parametrize(
    ("content", "encoding", "named"),
    [
        ("It’s".encode("cp1252"), "cp1252", "Windows-1252"),
        (b"plain\n" * 20_000 + "£5".encode("cp1252"), "cp1252", "Windows-1252"),
        ("schön\ngroß«\nun café\xa0»".encode("cp1252"), "cp1252", "Windows-1252"),
        (b"\x80" + b"plain\n" * 20_000 + b"\x81", "latin-1", "as Latin-1"),
        (POLISH.encode("iso8859-2") * 3, "cp1252", "may be ISO-8859-2"),
    ],
    ids=["one quote", "late pound", "UTF-8 by chance", "undefined byte", "Polish"],
)
def test_a_guess_is_western_and_gets_a_warning(write, content, encoding, named):
    text, (warning,) = read(write, content)
    assert text == content.decode(encoding)
    assert named in warning


@pytest.mark.parametrize(
    ("content", "keys", "cause"),
    [
        (RUSSIAN.encode("cp1251") * 3, {}, "may be windows-1251"),
        ("schön grün".encode()[:-2], {}, "mixes encodings"),
        (POLISH.encode() * 2000 + b"\xa35", {}, "line 2001"),
        (b"a\n\x81", {"encoding": "cp1252"}, "line 2"),
        ("a\n\ud800b".encode("utf-16", "surrogatepass"), {}, "line 2"),
        (struct.pack("<400i", *range(0, 4000, 10)), {}, "not a text file"),
    ],
    ids=["Russian", "cut off", "late byte", "undefined byte", "surrogate", "numbers"],
)
def test_no_character_is_substituted(write, content, keys, cause):
    assert cause in refusal(write("a.txt", content), **keys)

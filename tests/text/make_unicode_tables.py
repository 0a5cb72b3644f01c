"""Prints src/text/unicode/unicode_tables.h from the behaviour of the installed `tokenizers`.

Run it after upgrading `tokenizers` or utf8proc:

    python tests/text/make_unicode_tables.py .deps/cpu/lib/libutf8proc.so | clang-format
"""

import ctypes
import sys
from collections.abc import Callable, Iterable

from tokenizers import normalizers, pre_tokenizers

CODE_POINTS = [c for c in range(1, 0x110000) if not 0xD800 <= c <= 0xDFFF]
UNASSIGNED, PRIVATE_USE = 0, 29
HEAD = """#pragma once

// Written by tests/text/make_unicode_tables.py. The Rust crates behind `tokenizers` know older
// versions of Unicode than utf8proc, and the models' token ids follow the crates.

#include <array>

namespace lockstep::text {

// Each table holds the first and the last code point of its ranges, in ascending order.
"""


class Utf8proc:
    def __init__(self, path: str) -> None:
        self.library = ctypes.CDLL(path)
        self.library.utf8proc_NFKD.restype = ctypes.c_char_p
        self.library.utf8proc_NFC.restype = ctypes.c_char_p

    def nfc(self, text: str) -> str:
        result: bytes = self.library.utf8proc_NFC(text.encode())
        return result.decode()

    def nfkd(self, text: str) -> str:
        result: bytes = self.library.utf8proc_NFKD(text.encode())
        return result.decode()

    def category(self, code_point: int) -> int:
        return int(self.library.utf8proc_category(code_point))


def bert_normalizer(*, clean: bool) -> Callable[[str], str]:
    normalizer = normalizers.BertNormalizer(clean, False, not clean, False)
    return lambda text: str(normalizer.normalize_str(text))


def unknown_to_normal_forms(characters: list[str], utf8proc: Utf8proc) -> set[str]:
    nfkd = normalizers.NFKD().normalize_str
    # Marks of the highest and lowest combining class show whether a character is reordered.
    probes = ((c, f"\u0345{c}\u0334") for c in characters)
    unknown = {c for c, probe in probes if nfkd(probe) != utf8proc.nfkd(probe)}
    # A new composite starts with a new character, which must not compose.
    return unknown | {utf8proc.nfkd(c)[0] for c in unknown if utf8proc.nfc(utf8proc.nfkd(c)) == c}


def print_table(comment: str, name: str, characters: Iterable[str]) -> None:
    members = set(map(ord, characters))
    firsts = [c for c in members if c - 1 not in members]
    lasts = [c for c in members if c + 1 not in members]
    bounds = ", ".join(f"0x{c:X}" for c in sorted(firsts + lasts))
    print(f"/// {comment}\ninline constexpr auto {name} = std::to_array<char32_t>({{{bounds}}});\n")


def main() -> None:
    utf8proc = Utf8proc(sys.argv[1])
    assigned = [chr(c) for c in CODE_POINTS if utf8proc.category(c) != UNASSIGNED]
    public = [c for c in assigned if utf8proc.category(ord(c)) != PRIVATE_USE]
    clean, strip = bert_normalizer(clean=True), bert_normalizer(clean=False)
    nfd = normalizers.NFD().normalize_str
    split = pre_tokenizers.BertPreTokenizer().pre_tokenize_str

    print(HEAD)
    print_table(
        "What BERT's cleaning removes.", "kControls", ["\0", *(c for c in assigned if not clean(c))]
    )
    print_table(
        "What BERT strips as an accent.",
        "kAccents",
        (c for c in public if nfd(c) == c and not strip(c)),
    )
    print_table(
        "What BERT splits off as punctuation.",
        "kPunctuation",
        (c for c in public if len(split(f"a{c}a")) == 3),
    )
    print_table(
        "Too new to be decomposed, reordered or composed.",
        "kUnknownToNormalForms",
        unknown_to_normal_forms(public, utf8proc),
    )
    print("}  // namespace lockstep::text")


if __name__ == "__main__":
    main()

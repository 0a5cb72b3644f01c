"""The template language, against jinja2 as transformers sets it up."""

import json
from itertools import product

import pytest

from text.template_cases import TEMPLATES, VARIABLES
from text.templates import differences, probe

VALUES = {
    "none_": None,
    "yes": True,
    "zero": 0,
    "seven": 7,
    "minus": -3,
    "half": -2.5,
    "empty": "",
    "word": "é b",
    "xs": [3, 1],
    "d": {"é b": 1},
}
OPERANDS = [*VALUES, "missing", "(3, 1)"]
TEXTS = ["", " a  b\tc\n", "aXbXXc", "ǆé ΟΔΟΣ-ß (İx)", "it's 2nd", "-12", "²", "\x1c\u2028é\r\n"]


def printed(expressions):
    return [f"{{{{ [{expression}] }}}}" for expression in expressions]


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_expressions_and_statements():
    assert differences(TEMPLATES, VARIABLES) == []


def test_operators_on_each_pair_of_types():
    operators = ["+", "-", "*", "/", "//", "%", "~", "==", "<", ">=", "in"]
    cases = printed(" ".join(parts) for parts in product(OPERANDS, operators, OPERANDS))
    assert differences(cases, VALUES) == []


def test_filters_and_tests_on_each_type():
    filters = "abs capitalize default(1) default(1,true) dictsort e first float indent int join "
    filters += "items|list last length list lower max reverse|list round select|list sort string "
    filters += "title tojson trim truncate unique|list upper"
    tests = "boolean callable defined escaped false float integer iterable lower mapping none "
    tests += "number odd sequence string true undefined upper"
    uses = [f"|{name}" for name in filters.split()] + [f" is {name}" for name in tests.split()]
    subjects = [*OPERANDS, "d.items()", "namespace()"]
    assert differences(printed(map("".join, product(subjects, uses))), VALUES) == []


def test_string_methods():
    calls = "upper() lower() title() capitalize() strip() lstrip('éǆ-') rstrip('c\\n') split() "
    calls += "split('X') split('X',1) split(none,1) rsplit(none,1) rsplit('XX',1) splitlines() "
    calls += "splitlines(true) partition('X') rpartition('X') replace('','.') replace('','.',2) "
    calls += "replace('X','',2) find('b') find('',9) rfind('X',0,-2) index('X') count('X',2) "
    calls += "count('') startswith(('a','ǆ')) startswith('é',1) endswith('') removeprefix('aX') "
    calls += "removesuffix('c') center(9,'é') center(10) ljust(7) rjust(7,'.') zfill(5) join('ab') "
    calls += "isalpha() isalnum() isdigit() isdecimal() isnumeric() isspace() islower() isascii()"
    cases = [f"t[{i}].{call}" for i in range(len(TEXTS)) for call in calls.split()]
    cases += [f"t[{i}]|title" for i in range(len(TEXTS))]
    assert differences(printed(cases), {"t": TEXTS}) == []


def test_slices():
    bounds = ["", "0", "2", "-2", "99", "-99"]
    slices = map(":".join, product(bounds, bounds, ["", "2", "-1", "-3", "99"]))
    cases = printed(f"s[{each}], xs[{each}], e[{each}]" for each in slices)
    assert differences(cases, {"s": "aé中😀z", "xs": [1, 2, 3, 4, 5], "e": ""}) == []


def test_whitespace_control():
    tags = ["{%L set a = 1 R%}", "{{L 1 R}}", "{#L c R#}", "{%L raw R%}\n x\n {%L endraw R%}"]
    signs = ["", "-", "+"]
    gaps = ["", " \t", "\n", " a ", "\r\n\r \u3000", "\n\n"]
    cases = [
        gap.join(["", *[tag.replace("L", left).replace("R", right)] * 2, ""])
        for tag, left, right, gap in product(tags, signs, signs, gaps)
    ]
    assert differences(cases, {}) == []


def as_python_reads(text):
    try:
        return json.dumps(json.loads(text), ensure_ascii=False)
    except ValueError:
        return None


def test_json_is_read_as_python_reads_it():
    many_keys = "{" + ",".join(f'"k{i % 40}": {i}' for i in range(100)) + "}"
    texts = [many_keys, '{"b": 1.0, "a": [1e2, -0, -0.0], "b": "\\ud83d\\ude00\\u0000"}', " 1 "]
    texts += ['"a"', "null", "[NaN, -Infinity]", str(10**30), str(-(2**63)), str(2**63), "{}"]
    texts += ["", " ", "1 2", "1,2", "1],[2", "1]", "[1", "[1,]", "{", '{"a"}', '{"a":}', "[,]"]
    texts += ["01", "1.", "-", "+1", "nul", "truex", "nan", "-NaN", '"\n"', '"\\x"', "{1: 2}", "[}"]
    assert probe([{"json": text} for text in texts]) == list(map(as_python_reads, texts))
    assert probe([{"json": "[" * 5000 + "]" * 5000}]) == [None]


@pytest.mark.parametrize("name", ["strftime_now", "date_string"])
def test_uses_date(name):
    source = f"strftime_now{{% for x in [] %}}{{{{ {name} is defined }}}}{{% endfor %}}"
    (result,) = probe([{"template": source, "variables": []}])
    assert result["uses_date"] == (name == "strftime_now")

"""What the template engine refuses, and the limits that it sets."""

import pytest

from text.templates import outcomes


def outcome(source, **options):
    return outcomes([source], {"xs": [1, 2]}, **options)[0]


def repeated(start, step, times=100_000):
    """Assigns `step` to c.v that many times."""
    loop = f"{{% for i in range({times}) %}}{{% set c.v = {step} %}}{{% endfor %}}"
    return f"{{% set c = namespace(v={start}) %}}{loop}"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{% include 'a' %}", "'include' is not supported"),
        ("{% import 'a' as a %}", "'import' is not supported"),
        ("{% from 'a' import b %}", "'from' is not supported"),
        ("{% extends 'a' %}", "'extends' is not supported"),
        ("{% block a %}{% endblock %}", "'block' is not supported"),
        ("{% for x in xs recursive %}{% endfor %}", "recursive loops are not supported"),
        ("{{ xs|random if false }}", "'random' is not supported"),
        ("{{ self }}", "'self' is not supported"),
        ("{{ 9223372036854775808 }}", "limit of 64 bits"),
        ("{{ 1 + }}", "expected an expression, but found '}}'"),
        ("{% if 1 %}", "'endif', but the template ends"),
        pytest.param("{{" + "(" * 9999, "depth limit", id="brackets"),
        pytest.param("{{" + "not " * 9999, "depth limit", id="negations"),
        pytest.param("{{ a" + ".b" * 9999, "depth limit", id="attributes"),
        pytest.param("{% if 1 %}" * 9999, "depth limit", id="blocks"),
    ],
)
def test_refused_before_rendering_with_the_line(source, cause):
    message = outcome("{# a\r\n #}\n" + source)["refused"]
    assert message.startswith("test, line 3: ")
    assert cause in message


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{{ a.b }}", "'a' is undefined"),
        ("{{ ''.__class__.__mro__ }}", "'__class__' is undefined"),
        ("{{ xs.append(1) }}", "the sandbox forbids"),
        ("{{ lipsum() }}", "'lipsum' is not supported"),
        ("{{ 'a'.encode() }}", "'encode' is not supported"),
        ("{{ xs|select }}", "printing a generator is not supported"),
        ("{{ strftime_now('%s') }}", "does not support '%s'"),
        ("{{ 2 ** 63 }}", "limit of 64 bits"),
        ("{{ (-9223372036854775807 - 1) // -1 }}", "limit of 64 bits"),
        ("{{ 1e30|int }}", "limit of 64 bits"),
        ("{{ range(10 ** 9) }}", "limit of 100000 items"),
        ("{{ 'ab' * 2 ** 62 }}", "size limit"),
        ("{{ xs * 2 ** 62 }}", "size limit"),
        ("{{ '%999999999999s' % 1 }}", "size limit"),
        ("{{ xs|tojson(indent=10 ** 12) }}", "size limit"),
        ("{% set s = 'a' * 9999 %}{% for i in s %}{{ s }}{% endfor %}", "size limit"),
        (repeated("'a'", "c.v + c.v"), "size limit"),
        (repeated("[]", "[c.v]"), "nesting limit"),
        (repeated("xs", "c.v|select"), "nesting limit"),
        (repeated("[]", "c.v + ['a' * 9999 * 999]"), "memory limit"),
        (repeated("0", "c", 1) + "{{ c }}", "call depth limit"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "call depth limit"),
        ("{% macro m(a=m()) %}{% endmacro %}{{ m() }}", "call depth limit"),
        (
            "{% set c = namespace() %}{% with %}{% macro m() %}{% endmacro %}{% set c.m = m %}"
            "{% endwith %}{{ c.m() }}",
            "after the end of the block",
        ),
    ],
)
def test_refused_in_rendering_with_the_line(source, cause):
    result = outcome("a\n\n" + source)
    assert result["error"].startswith("test, line 3: ")
    assert cause in result["error"]
    assert not result["raised"]


@pytest.mark.parametrize(
    "source",
    [
        "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
        "{% macro m(n) %}{{ m(n - 1) ~ m(n - 1) if n }}{% endmacro %}{{ m(60) }}",
        "{% set s = 'a' * 99999 %}" + repeated("0", "s|length", 999),
        "{% set s = 'a' * 99999 %}" + repeated("0", "'b' in s", 999),
        "{% set r = range(99999) %}" + repeated("0", "-1 in r", 999),
        repeated("[]", "[c.v, c.v]", 60) + "{{ c.v|tojson }}",
    ],
)
def test_steps_count_the_size_of_the_work(source):
    assert "limit of 1000000 steps" in outcome(source, steps=1_000_000)["error"]


def test_a_long_chain_of_namespaces_is_freed_without_recursion():
    assert outcome(repeated("0", "namespace(v=c.v)")) == {"text": ""}


def test_the_size_of_a_template_is_limited():
    assert "size limit" in outcome("a" * 2_000_000)["refused"]


def test_raise_exception():
    assert outcome("\n{{ raise_exception('No {roles}') }}") == {
        "error": "test, line 2: No {roles}",
        "raised": True,
    }

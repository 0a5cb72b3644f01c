"""Small templates that cover the language, one on each line. They also seed the fuzzer."""

# ruff: noqa: E501
from typing import Any

VARIABLES: dict[str, Any] = {
    "s": " Héllo, wörld ß\u3000",
    "n": 7,
    "xs": [3, 1, 2],
    "d": {"b": 1, "A": [1.0, None], "items": "own", "_p": True},
    "users": [
        {"name": "bo", "age": 30, "tags": ["x"]},
        {"name": "Al", "age": 30, "tags": []},
        {"name": "cy", "age": 5},
    ],
    "big": 10**30,
}

EXPRESSIONS = r"""
1 + 2 * 3 - 4 / 8, 2 ** 3 ** 2, 2 ** -1, 1 - 2 + 3 - 4, -n|abs, +true, - - 1, 1 ~ 2 * 3
1_000, 0x1F, 0o17, 0b11, 00, 1e3, 1.5E-7, 1e16, 1e15, 0.0001, 0.00001, -0.0, 0.1 + 0.2
1e308 * n, 1e308 * n - 1e308 * n, [1e308 * n]|tojson, 9007199254740993 == 9007199254740992.0
big, [big]|tojson, big is integer, big == big, big == 1
'a' "b", '\n\t\x41\u00e9\U0001F600\101\q\\\'', "'\"", '\0\x7f\xa0\u200b\u2028😀'
1 < 2 < 3, 1 < 3 < 2, 1 not in xs, not 1 in xs, not none is none, 0 or '', 1 and 'x', 0 and u.x
1 if 0, 1 if 0 else 2 if 0 else 3, (1 if 0) is defined, 'a' if n is odd else 'b'
(), (1,), [1, 2,], {'a': 1, 'b': 2, 'a': 3,}, {'a': {'b': ()}}
{2: 'a', 1: 'b'}|dictsort, {2: 'a', none: 1}|tojson, {1: 'a'}[1.0], {1: 'a'}['1'], 1 in {1: 2}
d.b, d['items'], d._p, d.c, d.keys(), d.values(), d.items(), d.get('c', 5), d.get('c'), d.copy()
d.update is defined, d['keys'] is callable, d['keys']['x'], d['get']('b'), xs.append is defined
xs.0, users.0.tags.0, xs[-1], xs[3], xs[-4], xs['a'], xs[true], xs[1.0], s[2], s[-2], n[0], none.x
xs.count(1), xs.index(2), range(3)|list, range(5, 0, -2)|list, range(9)[2::3]|list, range(4)[-1]
dict(d, b=2), dict([('a', 1), 'xy']), dict(**d), namespace(a=1, b=[2]), namespace(_a=1)._a
strftime_now('%d %b %Y|%-d %B|%A %j %H:%M:%S %p|%y%m%%|%z%Z|%c|%x|é')
d|tojson(indent=2), d|tojson(indent='\t', sort_keys=true), d|tojson(separators=(',', ':'))
'é😀\x7f\x01"\\\n<'|tojson, 'é😀\x7f'|tojson(true), [[], {}]|tojson(indent=0), (1, 2)|tojson
'<' + '<'|safe, '<'|safe + '&', '<' ~ '<'|safe, ('<'|safe|trim|string|upper) + '"', '<'|e|e
('<a'|safe)[0] + "'", ('<'|safe|replace('a', 'b')) + '<', '<'|safe|forceescape, 'a'|safe == 'a'
users|map(attribute='name')|join('/'), users|join(attribute='age'), users|sum(attribute='age')
users|map(attribute='tags.0', default='-')|list, users|map(attribute='tags')|list
xs|map('string')|map('replace', '1', 'x')|list, xs|map('default', 1, boolean=true)|list
users|selectattr('age', '>', 5)|rejectattr('tags')|list, users|selectattr('tags', 'defined')|list
xs|select('odd')|list, xs|reject('in', [1])|list, [0, 1]|select|list, 1 if []|select else 2
users|selectattr('tags.0')|first, none|map('upper')|list, []|select('nope')|list
users|sort(attribute='age,name'), users|sort(true, attribute='age'), ['b', 'A', 'C']|sort(false, 1)
users|unique(attribute='age')|list, 'aAb'|unique|list, users|max(attribute='age'), ['B', 'a']|min
d|dictsort, d|dictsort(true, reverse=true), {'a': 2, 'b': 1}|dictsort(by='value')
xs|batch(2)|list, xs|batch(2, 0)|list, xs|reverse|list, xs|select|reverse, [[1], [2]]|sum(start=[])
'a\n\nb\r\n'|indent, 'a\n\nb'|indent(2, true, true), 'a\nb'|indent('> '), ''|indent(first=true)
'aa bb cc dd ee ff'|truncate(9), 'aa bb cc dd ee ff'|truncate(9, true, '…', 0), 'a'|center(4)
2.5|round, 2.675|round(2), 7|round, 2.11|round(1, 'ceil'), -0.5|round(0, 'ceil'), 7|round(0, 'floor')
' 1_2 '|int, '-3.9'|int, 'x'|int(5), '١٢'|int, '+1e2'|float, '1_'|float, '.5'|float, 'nan'|int
'%s %r %5s|%-5s|%.1s %%' % ('é', 'é', 'é', 'a', 'éb'), '%(b)s' % d, '%s' % xs, '%s'|format(n)
'%d %+d %05d %x %o %.2f %8.3e %g %G' % (3.9, 1, -42, 255, 8, 1, 12345.678, 1e-5, 1e20)
'{} {!r} {{}} {a}'.format(1, 'é', a=none), '{1}{0}'.format('a', 'b'), '{:é^6}|{:.1}'.format('a', 'xy')
'{:,} {:08.2f} {:+} {:>4} {:.1%} {:b} {:_.1f} {:3}'.format(1234567, -2.5, 1.0, 1, 0.5, 5, 1e4, true)
n is divisibleby 7, n is divisibleby(2), n is not in xs, n is sameas none, true is sameas true
n is eq 7, n is ne 7, n is lt 8, n is le 6, n is gt 1, n is ge 8, n is even, 1 if 0 and u.x
'%s %s' % (1,)
'%s' % (1, 2)
'{} {0}'.format(1)
'{'.format()
u.x
u()
u + 'a'
xs.append(1)
d.pop('b')
xs|select|length
xs|select|last
xs|select|tojson
xs[::0]
xs|join(nope=1)
xs|nope
xs|nope if false else 1
xs|nope if true else 1
s.strip(chars='a')
s.split('')
range(100001)
range(1.0)
raise_exception('no')
f(a=1, 2)
01
(1]
1 is odd is odd
'\x4'
""".strip().splitlines()

STATEMENTS = r"""
{% for x in 'abc' %}{{ [loop.index, loop.index0, loop.revindex, loop.revindex0] }}{% endfor %}
{% for x in xs %}{{ [loop.first, loop.last, loop.length, loop.previtem, loop.nextitem] }}{% endfor %}
{% for x in [1, 1, 2] %}{{ loop.cycle('a', 'b') }}{{ loop.changed(x) }}{{ loop.depth }}{% endfor %}
{% for x in xs if x > 1 %}{{ loop.last }}{{ loop.length }}{{ loop['index'] }}{% endfor %}
{% for x in xs %}{% for y in xs if loop.first %}{{ loop.index }}{% endfor %}{% endfor %}
{% for x in xs if x > 9 %}a{% else %}b{{ x }}{% endfor %}{% for x in u %}{% else %}c{% endfor %}
{% for x in xs %}{% break %}{% else %}a{% endfor %}{% for x in xs %}{% continue %}{% else %}b{% endfor %}
{% for x in xs %}{% for y in [] %}{% else %}{% break %}{% endfor %}{{ x }}{% endfor %}
{% for x in xs %}{% set t %}a{% if x == 1 %}{% continue %}{% endif %}{% endset %}{{ t }}{% endfor %}
{% for k, (a, b) in {'k': 'xy'}.items() %}{{ k, a, b }}{% endfor %}{% for x in 1, 2: %}{{ x }}{% endfor %}
{% set c = namespace(go=1) %}{% for x in xs if c.go %}{{ x }}{% set c.go = 0 %}{% endfor %}
{% set c = namespace(go=1) %}{% for x in xs if c.go %}{{ loop.last }}{% set c.go = 0 %}{% endfor %}
{% set g = xs|select %}{{ g|first }}{{ g|list }}{{ g|list }}
{% for x in xs %}{{ n }}{% set n = n + x %}{{ n }}{% endfor %}{{ n }}{{ x }}
{% for x in xs %}{% if loop.first %}{% set t = 1 %}{% endif %}[{{ t }}]{% endfor %}
{% for x in xs %}[{{ n }}]{% endfor %}{% set n = 1 %}
{% for x in xs %}[{{ n }}]{% endfor %}{% if s %}{% set n = 1 %}{% else %}{% set n = 2 %}{% endif %}
{% if not s %}{% set n = 1 %}{% elif 0 %}{% else %}{{ n }}{% endif %}{% set range = 1 %}{{ range }}
{% set a, b = 1, 2 %}{% set c = namespace() %}{% set c.x, a = a, b %}{{ a, b, c.x }}
{% set t | upper | trim %} a{% set n = 1 %}{{ n }} {% endset %}{{ t }}{{ n }}
{% filter replace('a', s) | upper %}a{{ n }}{% endfilter %}
{% with n = 1, m = n %}{{ n, m }}{% set s = 2 %}{% endwith %}{{ n, m, s }}
{% generation %}{% set n = 1 %}{{ n }}{% endgeneration %}{{ n }}
{% macro m(a, b=a ~ n, c=none) %}{{ a, b, c }}{% endmacro %}{{ m(1) + m(c=2) }}{{ m(*xs)|length }}
{% macro m(a) %}{{ varargs, kwargs }}{% endmacro %}{{ m(1, 2, a=3, **d) }}{{ m() }}
{% macro m() %}{{ t }}{{ x }}{% endmacro %}{% set t = 1 %}{% for x in xs %}{{ m() }}{% endfor %}
{% macro m(k) %}{{ m(k - 1) if k }}{{ k }}{% endmacro %}{{ 'a' + m(40) + 'b' }}
{% macro m(k) %}<{{ caller(k) }}>{% endmacro %}{% for x in xs %}{% call(y) m(n) %}{{ x * y }}{% endcall %}{% endfor %}
{% macro m(k) %}{% if k %}{% call m(k - 1) %}{{ k }}{% endcall %}{% endif %}{{ caller() if caller }}{% endmacro %}{{ m(3) }}
{% macro m(l) %}{{ l.last }}{% endmacro %}{% for x in xs if x < n %}{{ m(loop) }}{% endfor %}
{% set c = namespace() %}{% set c.me = c %}{% set c.all = [c] %}{{ c.me.all[0] is sameas c }}
{% raw %}{{ a }}{% if %}{% endraw %}{# {{ #}{{ '}}' }}{{ {'a': {'b': 1}} }} { } %} #}
{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}
{% macro m(a) %}{% endmacro %}{{ m(b=2) }}
{% macro m(a=1, b) %}{% endmacro %}
{% macro m(a, a) %}{% endmacro %}
{% macro m() %}{% endmacro %}{% call m() %}{% endcall %}
{{ m() }}{% macro m() %}{% endmacro %}
{% for a, b in xs %}{% endfor %}
{% for x in none %}{% endfor %}
{% for x in xs %}{% set loop = 1 %}{% endfor %}
{% for x in xs %}{% generation %}{% break %}{% endgeneration %}{% endfor %}
{% if false %}{% for x in xs %}{{ x|nope }}{% endfor %}{% endif %}
{% set d.b = 2 %}
{% set a, b = xs %}
{% set true = 1 %}
{% filter length %}a{% endfilter %}
{% do xs %}
{% break %}
{% if 1 %}
{% if 1 %}{% endfor %}
{% raw %}a
{{ }}
{# a
""".strip().splitlines()

TEMPLATES = [f"{{{{ {expression} }}}}" for expression in EXPRESSIONS] + STATEMENTS

"""report.html and the logs behind it, read back as a browser would read them."""

import json
import math
import os
import re
import subprocess
from html.parser import HTMLParser

import pytest

from support.programs import BUILD
from support.tiny import write_jsonl

MARKUP = "</pre></title></style>\"'><script>alert(1)</script><img src=x onerror=y>&amp;{}<!--"
ACTIVITIES = ["data", "forward", "backward", "communication wait"]
REQUEST = {
    "title": "a run",
    "status": "running",
    "step": 0,
    "total_steps": 100,
    "metric": "loss",
    "plan": "the plan",
    "job_yaml": "seed: 1\n",
}


class Element:
    def __init__(self, tag, attributes):
        self.tag, self.attributes, self.children = tag, dict(attributes), []

    def walk(self):
        for child in self.children:
            if isinstance(child, Element):
                yield child
                yield from child.walk()

    def all(self, tag, kind=None, **attributes):
        wanted = {**attributes, **({"class": kind} if kind else {})}.items()
        return [e for e in self.walk() if e.tag == tag and wanted <= e.attributes.items()]

    def one(self, tag, kind=None, **attributes):
        (found,) = self.all(tag, kind, **attributes)
        return found

    def percent(self, name):
        return float(self.attributes[name].removesuffix("%"))

    @property
    def text(self):
        return "".join(child if isinstance(child, str) else child.text for child in self.children)


class Parser(HTMLParser):
    """Builds the tree, and fails unless every tag is closed in order."""

    def __init__(self):
        super().__init__()
        self.open = [Element("document", [])]

    def handle_starttag(self, tag, attrs):
        self.open[-1].children.append(element := Element(tag, attrs))
        if tag != "meta":
            self.open.append(element)

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag

    def handle_data(self, data):
        self.open[-1].children.append(data)


def render(folder, **request):
    """The page, after logging what the request holds if it has a `start`."""
    text = json.dumps(REQUEST | request, ensure_ascii=False)
    as_latin1 = text.encode(errors="surrogateescape").decode("latin-1").encode()
    done = subprocess.run(
        [BUILD / "report_probe"], input=as_latin1, cwd=folder, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    parser = Parser()
    parser.feed(done.stdout.decode())
    (page,) = parser.open
    page.size = len(done.stdout)
    for element in page.walk():
        for name in {"d", "x", "y", "x1", "y1", "cx", "cy", "style"} & element.attributes.keys():
            assert not re.search("nan|inf", element.attributes[name])
    return page


def read_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


class Plot:
    """Reads values off a figure by its axis labels alone."""

    def __init__(self, page, title):
        (self.figure,) = [f for f in page.all("figure") if f.one("h3").text == title]
        self.logarithmic = "Logarithmic" in self.figure.text

    def ticks(self, axis):
        suffixes = str.maketrans({"k": "e3", "M": "e6", "G": "e9"})
        labels = self.figure.all("text", axis)
        return [(label.percent(axis), float(label.text.translate(suffixes))) for label in labels]

    def read(self, axis, percent):
        (start, first), *_, (end, last) = self.ticks(axis)
        share = (percent - start) / (end - start)
        if axis == "y" and self.logarithmic:
            return first * (last / first) ** share
        return first + share * (last - first)

    def line(self, key):
        return self.figure.one("g", **{"data-key": key})

    def points(self, key, kind="curve"):
        path = self.line(key).one("path", kind).attributes["d"]
        pairs = re.findall(r"[ML](\d+) (\d+)", path)
        return [(self.read("x", int(x) / 100), self.read("y", int(y) / 100)) for x, y in pairs]


def test_plots_show_the_logged_values_and_the_best_step(tmp_path):
    training = [
        {"loss": 5 - s / 40, "learning_rate": 3e-7 * s, "tokens_per_second": 2e5 + 100 * s}
        for s in range(10, 101, 10)
    ]
    evaluations = {
        25: {"loss": 4.5, "spearman": -0.2, "perplexity": 5e4},
        50: {"loss": 4.0, "spearman": 0.8, "perplexity": 300},
        100: {"loss": 4.2, "spearman": 0.7, "perplexity": 20},
    }
    page = render(
        tmp_path,
        start=[0, False],
        training=[[10 * n, list(row.items())] for n, row in enumerate(training, 1)],
        evaluations=[[step, list(row.items())] for step, row in evaluations.items()],
        metric="spearman",
        best_step=50,
        final_metrics=[["test_spearman", 0.75]],
    )
    rows = read_rows(tmp_path / "metrics.jsonl")
    for title, key in [
        ("Loss", "loss"),
        ("Loss", "eval_loss"),
        ("Validation spearman", "eval_spearman"),
        ("Validation perplexity", "eval_perplexity"),
        ("Learning rate", "learning_rate"),
        ("Tokens per second", "tokens_per_second"),
    ]:
        plot = Plot(page, title)
        expected = [pytest.approx((r["step"], r[key]), rel=5e-3) for r in rows if key in r]
        assert plot.points(key) == expected, key
        assert plot.read("x", plot.figure.one("line", "best").percent("x1")) == pytest.approx(50)
        assert ("Selects the best" in plot.figure.text) == (key == "eval_spearman")
    plot = Plot(page, "Validation spearman")
    assert plot.read("y", plot.figure.one("circle", "best").percent("cy")) == pytest.approx(0.8)
    assert plot.figure.one("text", "best").text == "best: step 50"
    assert page.one("section", id="scores").one("div").text == "test_spearman0.75"


def render_with_text(folder, text):
    folder.mkdir()
    return render(
        folder,
        **dict.fromkeys(["title", "status", "plan", "job_yaml"], text),
        metric=text.replace('"', ""),
        start=[0, False],
        evaluations=[[1, [["loss", 1], [text.replace('"', ""), 2]]]],
        best_step=1,
        samples=[[1, text, text]],
        warnings=[text],
        final_metrics=[[text, 1]],
        ranks=[[text, [[text, 1]]]],
    )


def test_markup_in_every_field_stays_text(tmp_path):
    plain = render_with_text(tmp_path / "plain", "harmless")
    page = render_with_text(tmp_path / "markup", MARKUP)
    shapes = [[(e.tag, list(e.attributes)) for e in p.walk()] for p in (plain, page)]
    assert shapes[0] == shapes[1]
    # The metric's name lacks the quote, so compare without quotes.
    assert page.text.replace('"', "") == plain.text.replace("harmless", MARKUP).replace('"', "")
    assert page.one("h1").text == page.one("section", id="job").one("pre").text == MARKUP
    assert page.one("span", "a0").attributes["title"] == MARKUP + ": 1.0 s"


def test_the_page_is_self_contained(tmp_path):
    page = render_with_text(tmp_path / "run", "text")
    assert not {e.tag for e in page.walk()} & {"script", "link", "img", "iframe", "object", "use"}
    for element in page.walk():
        assert "src" not in element.attributes
        assert element.attributes.get("href", "#").startswith("#")
    assert not re.search(r"url\(|@import|&#", page.one("style").text)
    policy = page.one("meta", **{"http-equiv": "Content-Security-Policy"})
    assert "default-src 'none'" in policy.attributes["content"]


def test_invalid_utf8_and_control_characters_are_shown_as_such(tmp_path):
    raw = "é日😀".encode() + b"\xff\x00\x1b\n\xe6\x97"
    text = raw.decode(errors="surrogateescape")
    page = render(tmp_path, title=text, start=[0, False], samples=[[1, "a", text]])
    assert read_rows(tmp_path / "samples.jsonl")[0]["text"] == raw.decode(errors="replace")
    assert page.one("h1").text == page.one("p", "sample").one("span").text == "é日😀�␀␛\n�"


@pytest.mark.parametrize("content", [None, "", "\n\0\0\0", '{"step":1,"loss":2.5', "[1]\n{}\n"])
def test_a_log_without_rows(tmp_path, content):
    if content is not None:
        for name in ("metrics.jsonl", "samples.jsonl"):
            (tmp_path / name).write_text(content)
    page = render(tmp_path)
    assert "No step has been logged" in page.text
    assert [section.attributes["id"] for section in page.all("section")] == ["plots", "plan", "job"]


@pytest.mark.parametrize(
    "values",
    [[2.5], [3, 3, 3], [0, 0], [-1, -1], [1, 1 + 1e-15], [1, 1.0002], [1e-200, 1e200], [1, 31]],
    ids=str,
)
def test_flat_and_extreme_series_get_a_usable_axis(tmp_path, values):
    write_jsonl(tmp_path / "metrics.jsonl", [{"step": s, "loss": v} for s, v in enumerate(values)])
    plot = Plot(render(tmp_path), "Loss")
    labels = [value for _, value in plot.ticks("y")]
    assert labels == sorted(set(labels)) and 2 <= len(labels) <= 8
    assert len(plot.figure.all("circle", "dot")) == len(values)
    if max(values) < 100:
        assert [value for _, value in plot.points("loss")] == pytest.approx(values, rel=2e-3)


@pytest.mark.parametrize("values", [[-1.7e308, 1.7e308], [5e-324, 1e-323], [5e-324, 1.7e308]])
def test_the_ends_of_the_number_range_are_drawn(tmp_path, values):
    write_jsonl(tmp_path / "metrics.jsonl", [{"step": s, "loss": v} for s, v in enumerate(values)])
    dots = render(tmp_path).all("circle", "dot")
    assert [0 <= dot.percent("cy") <= 100 for dot in dots] == [True, True]


def test_undefined_values_break_the_line_and_are_marked(tmp_path):
    losses = [4, None, math.nan, 3, math.inf, 2]
    rows = [{"step": s, "loss": v, "eval_spearman": None} for s, v in enumerate(losses)]
    write_jsonl(tmp_path / "metrics.jsonl", rows)
    page = render(tmp_path, metric="spearman")
    plot = Plot(page, "Loss")
    assert plot.points("loss") == [pytest.approx(p, abs=0.01) for p in [(0, 4), (3, 3), (5, 2)]]
    assert "L" not in plot.figure.one("path").attributes["d"]
    marks = [plot.read("x", mark.percent("x1")) for mark in plot.figure.all("line", "gap")]
    assert marks == pytest.approx([1, 2, 4])
    assert "6 values undefined" in Plot(page, "Validation spearman").figure.text


def test_truncated_last_lines_are_skipped(tmp_path):
    (tmp_path / "metrics.jsonl").write_text('{"step":1,"loss":2.0}\n{"step":2,"loss":9.0,"epo')
    sample = '{"step":1,"prompt":"a","text":"b"}\n'
    (tmp_path / "samples.jsonl").write_text(sample + '{"step":2,"prompt":"a","text":"\\"}')
    page = render(tmp_path)
    assert Plot(page, "Loss").points("loss") == [pytest.approx((1, 2))]
    assert [p.text for p in page.all("p", "sample")] == ["ab"]


def test_a_long_log_is_downsampled_and_keeps_its_spikes(tmp_path):
    count = 1_000_000 if os.environ.get("LOCKSTEP_SLOW") else 200_000
    odd = {77_777: 9, 123_457: 1, 150_001: "null"}
    lines = (f'{{"step":{s},"loss":{odd.get(s, 3 + s % 2)}}}\n' for s in range(1, count + 1))
    (tmp_path / "metrics.jsonl").write_text("".join(lines))
    page = render(tmp_path)
    assert page.size < 100_000
    plot = Plot(page, "Loss")
    spikes = [p for p in plot.points("loss", "extremes") if not 2.9 < p[1] < 4.1]
    assert spikes == [pytest.approx(p, rel=2e-3) for p in [(77_777, 9), (123_457, 1)]]
    assert all(value == pytest.approx(3.5, abs=0.03) for _, value in plot.points("loss"))
    gap = plot.figure.one("line", "gap")
    assert plot.read("x", gap.percent("x1")) == pytest.approx(150_001, rel=2e-3)


def ranks_with(seconds):
    return [[f"host{n}", list(zip(ACTIVITIES, row, strict=True))] for n, row in enumerate(seconds)]


def widths(bar):
    return [float(re.search(r"[\d.]+", s.attributes["style"])[0]) for s in bar.all("span")]


def test_bars_legend_and_table_give_each_ranks_time(tmp_path):
    page = render(tmp_path, ranks=ranks_with([[1, 3, 6, 10], [None, 4, 6, -1]]))
    assert [widths(bar) for bar in page.all("div", "bar")] == [[5, 15, 30, 50], [20, 30]]
    legend = page.one("div", "legend")
    assert [name.text for name in legend.all("span")] == ACTIVITIES
    assert [share.text for share in legend.all("b")] == ["3.3%", "23.3%", "40.0%", "33.3%"]
    assert [float(cell.text) for cell in page.all("td")] == [1, 3, 6, 10, 0, 4, 6, 0]
    assert widths(render(tmp_path, ranks=ranks_with([[0] * 4])).one("div", "bar")) == []


def test_the_slow_one_of_512_ranks_shows_without_expanding(tmp_path):
    seconds = [[1, 10, 20, 19]] * 512
    seconds[317] = [1, 16, 32, 1]
    page = render(tmp_path, ranks=ranks_with(seconds))
    assert [b.text for b in page.one("div", id="outliers").all("b")] == ["Rank 0", "Rank 317"]
    bars, table = page.all("details")
    assert "open" not in bars.attributes
    assert len(bars.all("div", "bar")) == len(table.one("tbody").all("tr")) == 512


def test_samples_are_grouped_by_step_and_bounded(tmp_path):
    samples = [[step, prompt, f" at {step}"] for step in range(500) for prompt in "ab"]
    page = render(tmp_path, start=[0, False], samples=samples, best_step=333)
    groups = {group.one("summary").text: group for group in page.all("details")}
    assert len(groups) == 41 and "41 of 500 evaluations" in page.text
    assert list(groups)[::40] == ["Step 499", "Step 0"]
    unfolded = [p.text for g in groups.values() if "open" in g.attributes for p in g.all("p")]
    assert unfolded == ["a at 499", "b at 499", "a at 333", "b at 333"]


@pytest.mark.parametrize(
    ("start", "kept"),
    [([20, True], [0, 10, 20]), ([20, False], [0, 10]), ([0, True], [0]), ([0, False], [])],
)
def test_a_resume_drops_the_samples_of_lost_work(tmp_path, start, kept):
    steps, file = [0, 10, 20, 30], tmp_path / "samples.jsonl"
    render(tmp_path, start=[0, False], evaluations=[[step, [["loss", 1]]] for step in steps])
    assert not file.exists()
    render(tmp_path, start=[30, True], samples=[[step, "a", "b"] for step in steps])
    file.write_text(file.read_text() + '{"step":0,"prom')
    render(tmp_path, start=start)
    assert file.exists() == bool(kept)
    render(tmp_path, start=start, samples=[[40, "a", "b"]])
    assert [row["step"] for row in read_rows(tmp_path / "metrics.jsonl")] == kept
    assert read_rows(file) == [{"step": s, "prompt": "a", "text": "b"} for s in [*kept, 40]]


def test_a_data_set_named_like_the_samples_is_left_alone(tmp_path):
    write_jsonl(file := tmp_path / "samples.jsonl", rows := [{"prompt": "a", "text": "b"}])
    page = render(tmp_path, start=[0, False], samples=[[1, "c", "d"]])
    assert read_rows(file) == rows
    assert "samples.jsonl exists and was not written by Lockstep" in page.one("li").text


@pytest.mark.parametrize("count", [0, 100, 1000])
def test_warnings_are_bounded_and_keep_both_ends(tmp_path, count):
    warnings = [f"warning {n}" for n in range(count)]
    shown = [item.text for item in render(tmp_path, warnings=warnings).all("li")]
    if count > 100:
        warnings[50:-50] = ["(900 more warnings in the log)"]
    assert shown == warnings

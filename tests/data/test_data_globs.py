"""A glob matches the files that Python's `glob` and `datasets` find."""

import glob
from pathlib import Path

import pytest
from datasets.data_files import resolve_pattern

from data.corpus_probe import load, refusal

FILES = ["top.md", "md/a.md", "md/b.txt", "md/x/c.md", "md/x/y/d.md", "md/x/y/x/e.md"]
FILES += ["md/x.md/f.md", "md/[1] {a,b}*/g.md", "md/Z/ä.md", "md/.h.md", "md/.git/i.md"]


@pytest.fixture(autouse=True)
def tree(write, tmp_path, monkeypatch):
    """Each file holds its own name."""
    for name in FILES:
        write(name, name)
    monkeypatch.chdir(tmp_path)


def read(pattern, **keys):
    corpus = load(pattern, line_by_line=True, **keys)
    assert corpus["read"]["train_file"] == {"files": len(corpus["examples"]), "columns": []}
    return corpus["examples"]


def contents(paths):
    return [Path(path).read_text() for path in sorted(set(paths)) if Path(path).is_file()]


@pytest.mark.parametrize(
    "pattern",
    [
        "md/**/*.md",
        "**/*.md",
        "md/**",
        "*/**/x/**/*.md",
        "md/**/**/?.md",
        "./md/**/.*.md",
        "*/*.md",
    ],
)
def test_two_stars_stand_for_any_depth(tmp_path, pattern):
    for one in pattern, f"{tmp_path}/{pattern}":
        assert read(one) == contents(glob.glob(one, recursive=True))


def test_a_link_to_a_folder_elsewhere_is_followed(write):
    Path("md/more").symlink_to(write("other/deep/j.md", "j").parent.parent)
    assert "j" in read("md/**/*.md")
    assert read("md/**/*.md") == contents(glob.glob("md/**/*.md", recursive=True))


def test_links_within_the_tree_repeat_no_file(tmp_path):
    Path("md/latest").symlink_to("x")
    Path("md/x/y/up").symlink_to("..")
    Path("md/self").symlink_to("self")
    assert read("md/**/*.md") == contents(resolve_pattern("md/**/*.md", str(tmp_path)))


def test_what_would_drop_files_is_refused():
    assert "** must stand alone" in refusal("md/**.md")
    Path("md/x/lost.md").symlink_to("nowhere")
    assert "train_file: cannot open md/x/lost.md" in refusal("md/**/*.md")


def test_the_first_rules_read_two_stars_as_one():
    Path("md/x/lost.md").symlink_to("nowhere")
    for pattern in "md/**/*.md", "md/**.md":
        assert read(pattern, rules=1) == contents(glob.glob(pattern, recursive=False))

"""The manual's links and the tests that it names exist."""

import re
import subprocess

import pytest

from support.programs import BUILD, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_each_guarantee_names_a_real_test():
    named = re.findall(r"\| `([\w/.]+)` \| `(\w+)` \|", (ROOT / "docs/trust.md").read_text())
    assert len(named) > 20
    for file, test in named:
        assert re.search(rf"\b{test}\b", (ROOT / "tests" / file).read_text()), (file, test)


def test_the_key_reference_is_current():
    printed = subprocess.run([BUILD / "keys_probe"], capture_output=True, text=True, check=True)
    expected = (ROOT / "docs" / "keys.md").read_text()
    assert printed.stdout == expected, "run: build/cpu/keys_probe > docs/keys.md"

"""An installation of this build serves the programs that were written against the first release."""

import re
import tempfile
from pathlib import Path

import pytest

from support.installation import call, check_installation, tool, without_the_checkout
from support.programs import BUILD

PROJECT = Path(__file__).parent


@pytest.fixture
def prefix():
    """A moved installation. Unlike tmp_path it is not kept, as it takes a gigabyte."""
    with tempfile.TemporaryDirectory() as name:
        first = Path(name) / "first"
        tool("cmake", "--install", BUILD, "--prefix", first)
        yield first.rename(Path(name) / "second")


def check_headers(folder):
    pins = "".join(file.read_text() for file in (PROJECT / "declarations").glob("*.cpp"))
    released = set(re.findall(r"^#include <lockstep/(.+)>$", pins, re.MULTILINE))
    assert len(released) == 96
    installed = {str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file()}
    assert released - installed == set()
    # Whatever else is installed outside detail/ would become a promise too.
    assert {name for name in installed - released if "detail" not in Path(name).parts} == set()


# One test, as each of pytest's workers would install again.
def test_a_moved_installation_trains_and_serves_the_released_programs(prefix):
    work, build = prefix.parent / "work", prefix.parent / "build"
    check_headers(prefix / "include" / "lockstep")
    for file in (prefix / "lib" / "cmake").rglob("*.cmake"):
        assert str(BUILD) not in file.read_text()
    check_installation(prefix, work)
    # One rank needs no script.
    model = "--model_name_or_path=runs/quickstart"
    generate = ["generate", model, "--devices=cpu", "--prompt=One", "--temperature=0"]
    text = without_the_checkout(prefix / "bin" / "train", *generate, cwd=work)
    assert text.strip("\n")

    tool("cmake", "-S", PROJECT, "-B", build, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    tool("cmake", "--build", build)
    tool("ctest", "--test-dir", build, "--output-on-failure", "--no-tests=error", "--timeout=300")
    assert call(build / "uses_all", "run", *generate, cwd=work) == f"{ord('H')} {ord('i')} {text}"

"""An installed Lockstep, from `cmake --install` and from CPack's archive, and fresh clones."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.programs import BUILD, ROOT
from support.runs import Output

slow = pytest.mark.skipif("LOCKSTEP_SLOW" not in os.environ, reason="slow; set LOCKSTEP_SLOW=1")

PLAIN_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
PROJECT = """cmake_minimum_required(VERSION 3.25)
project(example CXX)
find_package(lockstep 0.1 REQUIRED)
add_executable(example main.cpp)
target_link_libraries(example PRIVATE lockstep::lockstep)
"""
PROGRAM = """#include <lockstep/cli/run.h>
#include <lockstep/text/tokenizer.h>

#include <cstdio>

int main(int argc, char** argv) {
  for (const int id : lockstep::Tokenizer::bytes().encode("Hi")) std::printf("%d ", id);
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  return lockstep::run(arguments, *lockstep::make_accelerator());
}
"""


@pytest.fixture
def folder():
    """Unlike tmp_path it is not kept, as an installation takes a gigabyte."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def tool(*command):
    return call(ROOT / "launch" / "env.sh", *command)


def without_the_checkout(*command, cwd):
    """Where mounts are allowed, the checkout and the build look empty to the command."""
    hide = 'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && shift 2 && exec "$@"'
    hidden = ["unshare", "--mount", "sh", "-c", hide, "-", BUILD, ROOT]
    if subprocess.run([*hidden, "true"], capture_output=True, check=False).returncode == 0:
        command = [*hidden, *command]
    return call(*command, cwd=cwd, env={"PATH": PLAIN_PATH, "HOME": cwd}, timeout=300)


def assert_learned(printed, output):
    losses = Output(output).series("eval_loss")
    assert losses[-1] < losses[0] - 1
    assert "One morning" in printed


def check_installation(prefix, work):
    work.mkdir()
    libraries = call("ldd", prefix / "bin" / "train")
    assert "libtorch_cpu" in libraries and "not found" not in libraries
    assert f"{ROOT}/" not in libraries and f"{BUILD}/" not in libraries
    home = prefix / "share" / "lockstep"
    quickstart = [home / "launch" / "quickstart.sh", "--max_steps=20", "--devices=cpu"]
    assert_learned(without_the_checkout(*quickstart, cwd=work), work / "runs" / "quickstart")
    # What the SLURM scripts look for, from their own folder.
    assert (home / "build" / "train").samefile(prefix / "bin" / "train")
    assert os.access(home / "launch" / "env.sh", os.X_OK)
    for name in ("slurm", "configs"):
        assert sorted(os.listdir(home / name)) == sorted(os.listdir(ROOT / name))


def test_an_installation_trains_after_a_move_and_a_program_builds_against_it(folder):
    tool("cmake", "--install", BUILD, "--prefix", folder / "first")
    prefix = (folder / "first").rename(folder / "second")
    check_installation(prefix, folder / "work")
    # One rank needs no script.
    model = "--model_name_or_path=runs/quickstart"
    generate = ["generate", model, "--devices=cpu", "--prompt=One", "--temperature=0"]
    text = without_the_checkout(prefix / "bin" / "train", *generate, cwd=folder / "work")
    assert text.strip("\n")

    (folder / "CMakeLists.txt").write_text(PROJECT)
    (folder / "main.cpp").write_text(PROGRAM)
    tool("cmake", "-S", folder, "-B", folder / "build", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    tool("cmake", "--build", folder / "build")
    printed = call(folder / "build" / "example", *generate, cwd=folder / "work")
    assert printed == f"{ord('H')} {ord('i')} {text}"
    for file in (prefix / "lib" / "cmake").rglob("*.cmake"):
        assert str(BUILD) not in file.read_text()


def test_the_archive_trains_where_it_is_unpacked(folder):
    # gzip, the default, would take most of a minute.
    tool("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", "TZST", "-B", folder / "packed")
    [archive] = (folder / "packed").glob("lockstep-*.tar.zst")
    tool("cmake", "-E", "chdir", folder, "cmake", "-E", "tar", "xf", archive)
    shutil.rmtree(folder / "packed")
    check_installation(folder / archive.name.removesuffix(".tar.zst"), folder / "work")


@pytest.mark.parametrize(
    ("runtime", "refused"),
    [("libcudart.so.13", False), ("libcudart.so.12", True), ("libcudart-5e7a1f20.so.12", True)],
)
def test_cmake_refuses_an_nvcc_for_another_cuda_than_libtorchs(runtime, refused, tmp_path):
    files = {
        "torch/include/ATen/core/Tensor.h": "",
        "torch/include/torch/headeronly/version.h": (
            "#define TORCH_VERSION_MAJOR 2\n#define TORCH_VERSION_MINOR 16\n"
        ),
        **{f"torch/lib/lib{name}.so": "" for name in ("c10", "torch_cpu", "torch_cuda", "nccl")},
        "torch/lib/libc10_cuda.so": f"\0{runtime}\0",
        "nvidia/nccl/include/nccl.h": "",
        "FindCUDAToolkit.cmake": (
            "set(CUDAToolkit_VERSION 13.0.88)\nset(CUDAToolkit_VERSION_MAJOR 13)\n"
            "add_library(CUDA::cudart INTERFACE IMPORTED)\n"
        ),
        "CMakeLists.txt": (
            "cmake_minimum_required(VERSION 3.25)\nproject(example CXX)\n"
            f'include("{ROOT}/src/torch.cmake")\n'
        ),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    command = [ROOT / "launch" / "env.sh", "cmake", "-S", tmp_path, "-B", tmp_path / "build"]
    command += ["-GNinja", "-DLOCKSTEP_CUDA=ON", f"-DLOCKSTEP_TORCH={tmp_path}/torch"]
    command += [f"-DCMAKE_MODULE_PATH={tmp_path}"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    message = " ".join(result.stderr.split())
    if refused:
        assert result.returncode != 0
        assert "nvcc is for CUDA 13.0.88" in message and "LibTorch 2.16 is for CUDA 12" in message
    else:
        assert (result.returncode, message) == (0, "")


@slow
@pytest.mark.parametrize("route", ["conda", "apt"])
def test_a_fresh_clone_runs_the_quickstart(route, folder):
    env = os.environ | {"LOCKSTEP_FLAVOR": "cpu"}
    if route == "apt":
        if os.geteuid() != 0 or not shutil.which("apt-get"):
            pytest.skip("needs root on Debian")
        hints = ("MAMBA_EXE", "CONDA_EXE", "CC", "CXX", "LOCKSTEP_DEPS")
        env = {name: value for name, value in env.items() if name not in hints}
        env["PATH"] = PLAIN_PATH
    elif not any(map(shutil.which, ("micromamba", "mamba", "conda"))):
        pytest.skip("needs a conda client")
    clone = folder / "clone"
    call("git", "clone", ROOT.as_uri(), clone)
    assert_learned(call(clone / "launch" / "quickstart.sh", env=env), clone / "runs" / "quickstart")
    libraries = call("ldd", clone / "train")
    assert (f"{clone}/.deps/cpu/lib/libmpi" in libraries) == (route == "conda")

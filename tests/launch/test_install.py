"""Lockstep from CPack's archive, and fresh clones. tests/compat covers `cmake --install`."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
import pytest

from support.installation import PLAIN_PATH, assert_learned, call, check_installation, tool
from support.programs import BUILD, ROOT

slow = pytest.mark.skipif("LOCKSTEP_SLOW" not in os.environ, reason="slow; set LOCKSTEP_SLOW=1")


@pytest.fixture
def folder():
    """Unlike tmp_path it is not kept, as an installation takes a gigabyte."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def unpacked_archive(folder):
    # gzip, the default, would take most of a minute.
    tool("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", "TZST", "-B", folder / "packed")
    [archive] = (folder / "packed").glob("lockstep-*.tar.zst")
    tool("cmake", "-E", "chdir", folder, "cmake", "-E", "tar", "xf", archive)
    shutil.rmtree(folder / "packed")
    return folder / archive.name.removesuffix(".tar.zst")


def test_the_archive_trains_where_it_is_unpacked(folder):
    check_installation(unpacked_archive(folder), folder / "work")


def test_libparquet_is_loaded_after_the_libraries_that_its_wheel_has_copies_of():
    order = re.findall(r"^\s*(lib\w+)\.so", call("ldd", BUILD / "train"), re.M)
    assert {"libsimdjson", "libcrypto"} <= set(order[: order.index("libparquet")])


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


def follow_the_readmes_chat_model(home, env):
    lines = re.search("## A chat model.*?```sh\n(.*?)```", (home / "README.md").read_text(), re.S)[
        1
    ]
    assert len(lines.splitlines()) == 5
    assert "Ferdinand" in call("bash", "-ec", lines, cwd=home, env=env)


@slow
def test_the_readmes_chat_model_runs_in_the_archive(folder):
    follow_the_readmes_chat_model(
        unpacked_archive(folder) / "share" / "lockstep", os.environ | {"PATH": PLAIN_PATH}
    )


@slow
@pytest.mark.parametrize("route", ["conda", "apt"])
def test_a_fresh_clone_follows_the_readme(route, folder):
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
    follow_the_readmes_chat_model(clone, env)
    pd.DataFrame({"text": ["a b", "c d"]}).to_parquet(clone / "a.parquet")
    preview = ["preview", "--model_name_or_path=runs/keeper", "--train_file=a.parquet"]
    assert "c⟦ d" in call(clone / "train", *preview, cwd=clone, env=env)

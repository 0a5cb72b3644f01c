"""How the scripts in launch/ call conda, apt, pip, CMake and mpirun, all of which are mocked."""

import os
import shutil
import subprocess

import pytest

from support.checkout import fresh_checkout, write_script

# All that the scripts may expect of a machine.
SYSTEM_TOOLS = """awk bash cat cp dirname env grep ln mkdir nproc readlink realpath rm setsid sleep
touch tr uname"""
RECORD = 'echo "${0##*/} $*" >>"$CALLS"'
FAKE_CONDA = f"""{RECORD}
[[ -z $CONDA_FAILS ]] || exit 1
while [[ $1 != --prefix ]]; do shift; done
mkdir -p "$2/bin"
for tool in cmake ctest mpirun python pytest; do cp "$FAKE_TOOL" "$2/bin/$tool"; done"""
FAKE_TOOL = f"""{RECORD}
if [[ $1 == --build ]]; then mkdir -p "$2" && cp "$FAKE_TOOL" "$2/train"; fi"""
FAKE_PYTHON = f"""if [[ $1 == -c ]]; then
  [[ -n $IMPORTABLE ]] && echo "$IMPORTABLE/__init__.py"
  exit
fi
{RECORD}
if [[ $2 == venv ]]; then
  mkdir -p "$3/bin"
  for tool in python pytest; do cp "$FAKE_TOOL" "$3/bin/$tool"; done
  exit
fi
while [[ $1 != --target ]]; do shift; done
mkdir -p "$2/torch"
"""


class Machine:
    """A fresh clone, and a PATH that holds only what the test puts there."""

    def __init__(self, folder):
        self.folder = folder
        self.clone = fresh_checkout(folder / "a clone")
        self.bin = folder / "bin"
        write_script(self.bin / "micromamba", FAKE_CONDA)
        write_script(folder / "tool", FAKE_TOOL)
        for tool in SYSTEM_TOOLS.split():
            (self.bin / tool).symlink_to(shutil.which(tool))

    def add_gpus(self, count, driver="580.65.06"):
        lines = [
            f"[[ $1 == -L ]] && echo 'GPU {i}: NVIDIA A100 (UUID: GPU-{i}abc-def)' || echo {driver}"
            for i in range(count)
        ]
        write_script(self.bin / "nvidia-smi", "\n".join(lines))

    def become_debian(self, missing=(), user=0, groups="users"):
        """No conda client, and all of Debian's packages but the missing ones."""
        (self.bin / "micromamba").unlink()
        wanted = (self.clone / "launch" / "deps" / "apt.txt").read_text().splitlines()[1:]
        states = [f"{name} {'config-files' if name in missing else 'installed'}" for name in wanted]
        write_script(self.bin / "dpkg-query", "\n".join(f"echo {state}" for state in states))
        write_script(self.bin / "id", f"[[ $1 == -u ]] && echo {user} || echo {groups}")
        write_script(self.bin / "sudo", f'[[ $1 != -n ]] || exit 1\n{RECORD}\nexec "$@"')
        write_script(self.bin / "python3", FAKE_PYTHON)
        for tool in ("apt-get", "cmake", "ctest", "mpirun"):
            shutil.copy(self.folder / "tool", self.bin / tool)

    def add_torch(self, name, minor=12, cuda=None):
        torch = self.folder / name
        write_script(torch / "lib" / "libtorch_cpu.so", "")
        if cuda:
            write_script(torch / "lib" / "libtorch_cuda.so", "")
            write_script(torch / "lib" / "libc10_cuda.so", f"\0libcudart.so.{cuda}\0")
        version = f"#define TORCH_VERSION_MINOR {minor}"
        write_script(torch / "include" / "torch" / "headeronly" / "version.h", version)
        return torch

    def torch(self, flavor="cpu"):
        return (self.clone / ".deps" / flavor / "torch").resolve()

    def run(self, script, *arguments, expect=0, **variables):
        """Gives the commands that the script ran."""
        calls = self.folder / "calls"
        calls.write_text("")
        env = {"PATH": self.bin, "CALLS": calls, "FAKE_TOOL": self.folder / "tool", **variables}
        command = [self.clone / "launch" / script, *arguments]
        result = subprocess.run(
            command, env=env, cwd=self.folder, capture_output=True, text=True, check=False
        )
        self.output = result.stdout + result.stderr
        assert result.returncode == expect, self.output
        return calls.read_text().splitlines()


def named(program, calls):
    return [call for call in calls if call.split()[0] == program]


def installs(wheel, calls):
    return [call for call in named("python3", calls) if f"/wheel-{wheel}" in call]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.mark.parametrize("client", ["micromamba", "mamba", "conda"])
def test_setup_installs_from_conda_forge_alone_with_any_client(machine, client):
    (machine.bin / "micromamba").rename(machine.bin / client)
    [install] = named(client, machine.run("setup.sh"))
    assert "--override-channels --channel conda-forge libtorch=" in install


def test_a_conda_installation_outlives_its_client(machine):
    machine.run("setup.sh")
    machine.become_debian(missing=["libdnnl-dev"])
    assert [call.split()[0] for call in machine.run("setup.sh")] == ["cmake", "cmake"]
    assert machine.run("setup.sh", "cuda", expect=2) == []
    assert "micromamba, mamba or conda" in machine.output


@pytest.mark.parametrize(("user", "groups", "sudo"), [(0, "root", 0), (1000, "users sudo", 2)])
def test_without_conda_setup_installs_the_missing_packages(machine, user, groups, sudo):
    machine.become_debian(["libdnnl-dev", "openmpi-bin"], user, groups)
    calls = machine.run("setup.sh")
    assert "--no-install-recommends libdnnl-dev openmpi-bin -qq" in named("apt-get", calls)[-1]
    assert len(named("sudo", calls)) == sudo
    assert (machine.clone / "train").exists()


def test_without_root_setup_names_the_packages_or_uses_the_machines_libraries(machine):
    machine.become_debian(["g++", "libdnnl-dev"], user=1000)
    assert machine.run("setup.sh", expect=2) == []
    assert "apt-get install --yes --no-install-recommends g++ libdnnl-dev \n" in machine.output
    for variables in ({"LOCKSTEP_DEPS": "system"}, {}):
        configure, _ = named("cmake", machine.run("setup.sh", **variables))
        assert configure.endswith("-DCMAKE_CXX_COMPILER_LAUNCHER= -G Unix Makefiles")


def test_libtorch_is_the_one_named_else_a_fit_importable_one_else_the_pinned_wheel(machine):
    machine.become_debian()
    importable, own = machine.add_torch("site/torch"), machine.add_torch("lib torch")
    assert not installs("cpu", machine.run("setup.sh", IMPORTABLE=importable))
    assert machine.torch() == importable
    for variables in ({"LOCKSTEP_TORCH": "lib torch"}, {}):
        machine.run("setup.sh", IMPORTABLE=importable, **variables)
        assert machine.torch() == own

    shutil.rmtree(own)
    [pip] = installs("cpu", machine.run("setup.sh", IMPORTABLE=machine.add_torch("old", minor=9)))
    assert pip.endswith("wheel-cpu.txt --no-deps")
    assert machine.torch().is_relative_to(machine.clone)
    assert not named("python3", machine.run("setup.sh", IMPORTABLE=importable))


def test_arrow_is_the_one_named_else_the_pinned_wheel(machine):
    machine.become_debian()
    assert installs("arrow", machine.run("setup.sh"))
    assert not installs("arrow", machine.run("setup.sh"))
    own = machine.folder / "my arrow"
    write_script(own / "include" / "parquet" / "arrow" / "reader.h", "")
    for variables in ({"LOCKSTEP_ARROW": "my arrow"}, {}):
        assert not installs("arrow", machine.run("setup.sh", **variables))
        assert (machine.clone / ".deps" / "cpu" / "arrow" / "pyarrow").resolve() == own


def test_naming_a_libtorch_leaves_conda_aside(machine):
    machine.become_debian()
    write_script(machine.bin / "micromamba", FAKE_CONDA)
    assert not named("micromamba", machine.run("setup.sh", LOCKSTEP_TORCH=machine.add_torch("t")))
    assert not named("micromamba", machine.run("setup.sh"))
    assert named("micromamba", machine.run("setup.sh", LOCKSTEP_DEPS="conda"))


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"LOCKSTEP_TORCH": "nowhere"}, "nowhere has no lib/libtorch_cpu.so"),
        ({"LOCKSTEP_ARROW": "nowhere"}, "nowhere has no include/parquet"),
        ({"LOCKSTEP_DEPS": "yum"}, "must be conda, apt or system, not yum"),
    ],
)
def test_a_wrong_variable_is_refused_and_the_installation_kept(machine, variables, message):
    machine.become_debian()
    machine.run("setup.sh")
    assert machine.run("setup.sh", expect=2, **variables) == []
    assert message in machine.output
    assert machine.torch().exists() and (machine.clone / "train").exists()


def test_without_conda_the_tests_get_a_venv_with_one_pin_per_package(machine):
    machine.become_debian()
    calls = machine.run("test.sh")
    [pip] = named("python", calls)
    packages = [word.split("==")[0] for word in pip.split() if "==" in word]
    assert len(packages) == len(set(packages))
    assert {"torch", "scipy", "transformers", "pytest"} <= set(packages)
    assert named("ctest", calls) and named("pytest", calls)


@pytest.mark.parametrize(
    ("gpus", "arguments", "flavor"),
    [(0, [], "cpu"), (1, [], "cuda"), (1, ["cpu"], "cpu"), (0, ["cuda"], "cuda")],
)
def test_setup_builds_train_for_the_machine_or_as_told(machine, gpus, arguments, flavor):
    machine.add_gpus(gpus)
    configure, build = named("cmake", machine.run("setup.sh", *arguments))
    assert f"--preset {flavor}" in configure and "--target train" in build
    assert os.readlink(machine.clone / "build" / "train") == f"{flavor}/train"
    assert (machine.clone / "train").samefile(machine.clone / "build" / flavor / "train")
    assert [path.name for path in (machine.clone / ".deps").iterdir()] == [flavor]


@pytest.mark.parametrize(
    ("driver", "variables", "cuda"),
    [
        ("525.60.13", {}, 12),
        ("575.57.08", {}, 12),
        ("580.65.06", {}, 13),
        ("1000.1", {}, 13),
        (None, {}, 13),
        (None, {"LOCKSTEP_CUDA_VERSION": "12"}, 12),
        ("470.256.02", {"LOCKSTEP_CUDA_VERSION": "13"}, 13),
    ],
)
@pytest.mark.parametrize("route", ["conda", "apt"])
def test_setup_takes_the_cuda_that_the_driver_runs(machine, route, driver, variables, cuda):
    if driver:
        machine.add_gpus(2, driver)
    if route == "apt":
        machine.become_debian()
    install = machine.run("setup.sh", "cuda", **variables)[0]
    if route == "apt":
        assert install.endswith({12: "/wheel-cuda12.txt", 13: "/wheel-cuda.txt"}[cuda])
    else:
        for package in ("libtorch=2.10.0=cuda", "cuda-version=", "cuda-nvcc="):
            assert f" {package}{cuda}" in install


def test_a_checkout_that_needed_cuda_12_keeps_it_until_told_otherwise(machine):
    machine.add_gpus(1, "550.54.15")
    machine.run("setup.sh")
    machine.add_gpus(1, "580.65.06")
    assert not named("micromamba", machine.run("setup.sh"))
    (machine.bin / "nvidia-smi").unlink()
    assert not named("micromamba", machine.run("setup.sh", "cuda"))
    assert "cuda-version=13" in machine.run("setup.sh", "cuda", LOCKSTEP_CUDA_VERSION="13")[0]
    assert not named("micromamba", machine.run("setup.sh", "cuda"))


@pytest.mark.parametrize(
    ("driver", "variables", "message"),
    [
        ("470.256.02", {}, "driver 470.256.02 is too old: CUDA 12 needs 525"),
        ("580.65.06", {"LOCKSTEP_CUDA_VERSION": "11"}, "must be 12 or 13, not 11"),
    ],
)
def test_a_cuda_that_cannot_work_is_refused_before_installing(machine, driver, variables, message):
    machine.add_gpus(1, driver)
    assert machine.run("setup.sh", expect=2, **variables) == []
    assert message in machine.output
    assert named("cmake", machine.run("setup.sh", "cpu", **variables))


def test_a_libtorch_for_a_newer_cuda_than_the_drivers_is_not_used(machine):
    machine.become_debian()
    old, new = machine.add_torch("old", cuda=12), machine.add_torch("new", minor=16, cuda=13)
    machine.run("setup.sh", "cuda", IMPORTABLE=new)
    assert machine.torch("cuda") == new

    machine.add_gpus(1, "550.54.15")
    assert machine.run("setup.sh", expect=2, LOCKSTEP_TORCH=new) == []
    assert f"{new} is for CUDA 13, but the driver" in machine.output
    machine.run("setup.sh", IMPORTABLE=old)
    assert machine.torch("cuda") == old
    shutil.rmtree(old)
    [pip] = installs("cuda", machine.run("setup.sh", IMPORTABLE=new))
    assert pip.endswith("wheel-cuda12.txt")


def test_setup_installs_again_only_after_a_failure_or_a_change_of_pins(machine):
    assert named("cmake", machine.run("setup.sh", expect=1, CONDA_FAILS="1")) == []
    assert named("micromamba", machine.run("setup.sh"))
    assert not named("micromamba", machine.run("setup.sh"))
    with (machine.clone / "launch" / "deps" / "common.txt").open("a") as pins:
        pins.write("gdb=16\n")
    [install] = named("micromamba", machine.run("setup.sh"))
    assert install.endswith(" gdb=16")


@pytest.mark.parametrize(("gpus", "flags"), [(0, ""), (1, " --devices cpu"), (2, "")])
def test_the_quickstart_never_puts_two_ranks_on_one_gpu(machine, gpus, flags):
    machine.add_gpus(gpus)
    calls = machine.run("quickstart.sh")
    assert f"-np 2 {machine.clone}/build/train {machine.clone}/configs/quickstart.yaml" in calls[-2]
    assert calls[-2].endswith(f"quickstart.txt{flags}")
    assert calls[-1].startswith("train generate")


def test_the_quickstarts_own_flags_give_way_to_the_users(machine):
    machine.add_gpus(1)
    flags = "--devices cpu --train_file=mine.txt --output_dir out"
    calls = machine.run("quickstart.sh", *flags.split())
    assert calls[-2].endswith(f"quickstart.yaml {flags}")
    assert calls[-1].startswith("train generate --model_name_or_path out ")


def test_gpu_tests_skip_before_installing_anything(machine):
    write_script(machine.bin / "nvidia-smi", "echo 'NVIDIA-SMI has failed'; exit 9")
    assert machine.run("test.sh", "gpu") == []
    assert "SKIPPED" in machine.output


def test_gpu_tests_use_the_cuda_build_and_cpu_tests_leave_it_selected(machine):
    machine.add_gpus(2)
    calls = machine.run("test.sh", "gpu")
    assert "build/cuda " in calls[-2] and calls[-2].endswith("-R ops|kernels")
    assert calls[-1].endswith("-m gpu")
    assert "build/cpu " in named("ctest", machine.run("test.sh"))[0]
    assert os.readlink(machine.clone / "build" / "train") == "cuda/train"


@pytest.mark.parametrize(
    ("gpus", "visible", "job", "flags", "ranks"),
    [
        (0, None, "", "", 1),
        (4, None, "", "", 4),
        (4, None, "devices: cuda", "", 4),
        (4, None, "devices: 'cpu'", "", 1),
        (4, None, "devices: [1, 2, 3]  # not 0", "", 3),
        (4, None, "\ufeffdevices: 1,2\r\nseed: 1\r", "", 2),
        (4, None, "devices:\n  - GPU-0abc\n  # - GPU-1abc\n  - GPU-2abc\nseed: 1", "", 2),
        (4, None, "# devices: [1]", "", 4),
        (4, None, "devices: [1, 2, 3]", "--devices 0,1 --seed 1", 2),
        (4, None, "devices: cpu", "--devices=0 --devices 1 2", 3),
        (4, None, "devices: [1]", "--devices=", 4),
        (4, None, "", "--no_cuda", 1),
        (4, None, "use_cpu: true", "--use_cpu False", 4),
        (4, "1,GPU-3abc", "", "", 2),
        (4, "0,1,-1,2", "", "", 2),
        (4, "", "", "", 1),
    ],
)
def test_local_starts_one_rank_per_chosen_gpu(machine, gpus, visible, job, flags, ranks):
    machine.run("setup.sh")
    machine.add_gpus(gpus)
    (machine.folder / "job.yaml").write_text(job + "\n")
    variables = {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible}
    [call] = machine.run("local.sh", "job.yaml", *flags.split(), **variables)
    launcher = f"mpirun --oversubscribe -np {ranks} {machine.clone}/build/" if ranks > 1 else ""
    assert call == f"{launcher}train job.yaml {flags}".strip()


def add_wheel(machine, cuda, packed_bytes=1000):
    """Also mocks the tools that kit.sh packs with, to give an archive of that many bytes."""
    torch = machine.add_torch("site/torch", cuda=cuda)
    (torch / "version.py").write_text("__version__ = '2.12.0+cu'\n")
    (torch.parent / "nvidia").mkdir()
    write_script(machine.bin / "python3", FAKE_PYTHON)
    write_script(machine.bin / "find", 'mkdir -p "$1"')
    write_script(machine.bin / "tar", "")
    write_script(machine.bin / "xz", f"head -c {packed_bytes} /dev/zero")
    for tool in ("head", "mv", "wc"):
        (machine.bin / tool).symlink_to(shutil.which(tool))
    return torch


@pytest.mark.parametrize("cuda", [12, 13])
def test_a_kit_is_built_for_the_wheels_cuda_without_condas_libtorch(machine, cuda):
    torch = add_wheel(machine, cuda)
    install, configure, *_ = machine.run("kit.sh", IMPORTABLE=torch)
    assert f" cuda-nvcc={cuda}." in install and " openmpi=" in install
    assert "libtorch" not in install and "nccl" not in install
    assert f"-DLOCKSTEP_TORCH={torch} -DLOCKSTEP_WHEEL=2.12.0+cu " in configure
    assert (machine.clone / "build" / "lockstep-kit.tar.xz").exists()


def test_a_kit_above_40_mb_is_refused(machine):
    machine.run("kit.sh", expect=2, IMPORTABLE=add_wheel(machine, 13, packed_bytes=40_000_001))
    assert "the kit takes 40000001 bytes" in machine.output
    assert not (machine.clone / "build" / "lockstep-kit.tar.xz").exists()


def test_a_kit_needs_a_wheel_with_cuda(machine):
    assert machine.run("kit.sh", expect=2, IMPORTABLE=add_wheel(machine, cuda=None)) == []
    assert "is not a pip wheel of PyTorch 2.10 to 2.16 for CUDA" in machine.output
    assert machine.run("kit.sh", expect=2) == []
    assert "python3 has no PyTorch" in machine.output

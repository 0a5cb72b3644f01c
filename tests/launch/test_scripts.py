"""What the scripts in launch/ ask of conda, CMake and mpirun, with stand-ins for all three."""

import os
import shutil
import subprocess

import pytest

from support.checkout import fresh_checkout, write_script

# All that the scripts may expect of a machine.
SYSTEM_TOOLS = "awk bash cat cp dirname env grep ln mkdir nproc readlink rm touch tr uname"
RECORD = 'echo "${0##*/} $*" >>"$CALLS"'
FAKE_CONDA = f"""{RECORD}
[[ -z $CONDA_FAILS ]] || exit 1
while [[ $1 != --prefix ]]; do shift; done
mkdir -p "$2/bin"
for tool in cmake ctest mpirun python pytest; do cp "$FAKE_TOOL" "$2/bin/$tool"; done"""
FAKE_TOOL = f"""{RECORD}
if [[ $1 == --build ]]; then mkdir -p "$2" && cp "$FAKE_TOOL" "$2/train"; fi"""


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

    def add_gpus(self, count):
        lines = [f"GPU {i}: NVIDIA A100 (UUID: GPU-{i}abc-def)" for i in range(count)]
        write_script(self.bin / "nvidia-smi", "\n".join(f"echo '{line}'" for line in lines))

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


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.mark.parametrize("client", ["micromamba", "mamba", "conda"])
def test_setup_installs_from_conda_forge_alone_with_any_client(machine, client):
    (machine.bin / "micromamba").rename(machine.bin / client)
    [install] = named(client, machine.run("setup.sh"))
    assert "--override-channels --channel conda-forge libtorch=" in install


def test_setup_without_a_client_says_what_to_install(machine):
    (machine.bin / "micromamba").unlink()
    assert machine.run("setup.sh", expect=2) == []
    assert "micromamba, mamba or conda" in machine.output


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


def test_setup_installs_again_only_after_a_failure_or_a_change_of_pins(machine):
    assert named("cmake", machine.run("setup.sh", expect=1, CONDA_FAILS="1")) == []
    assert named("micromamba", machine.run("setup.sh"))
    assert not named("micromamba", machine.run("setup.sh"))
    with (machine.clone / "launch" / "deps" / "common.txt").open("a") as pins:
        pins.write("gdb=16\n")
    [install] = named("micromamba", machine.run("setup.sh"))
    assert install.endswith(" gdb=16")


@pytest.mark.parametrize(("gpus", "devices"), [(0, "auto"), (1, "cpu"), (2, "auto")])
def test_the_quickstart_never_puts_two_ranks_on_one_gpu(machine, gpus, devices):
    machine.add_gpus(gpus)
    calls = machine.run("quickstart.sh")
    assert calls[-2].endswith(f"-np 2 build/train configs/quickstart.yaml --devices {devices}")
    assert calls[-1].startswith("train generate")


def test_gpu_tests_skip_before_installing_anything(machine):
    write_script(machine.bin / "nvidia-smi", "echo 'NVIDIA-SMI has failed'; exit 9")
    assert machine.run("test.sh", "gpu") == []
    assert "SKIPPED" in machine.output


def test_gpu_tests_use_the_cuda_build_and_cpu_tests_leave_it_selected(machine):
    machine.add_gpus(2)
    calls = machine.run("test.sh", "gpu")
    assert "build/cuda " in calls[-2] and calls[-2].endswith("-R ops")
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

"""No kernel of ours spills registers, by what the compiler wrote into the library."""

import os
import re
import subprocess

import pytest

from null_gpu.harness import needs_null_gpu
from support.null_gpu import CUDA_BUILD
from support.programs import ROOT

pytestmark = needs_null_gpu


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_no_kernel_uses_local_memory(architecture):
    library = CUDA_BUILD / "src" / "liblockstep_kernels.a"
    command = ["cuobjdump", "--dump-resource-usage", "--gpu-architecture", architecture, library]
    listing = subprocess.check_output(
        [ROOT / "launch" / "env.sh", *command],
        env=os.environ | {"LOCKSTEP_FLAVOR": "cuda"},
        text=True,
    )
    kernels = re.findall(r"Function (\S+):\s+REG:\d+ STACK:(\d+) SHARED:\d+ LOCAL:(\d+)", listing)
    assert len(kernels) == listing.count("Function ") > 0
    assert [kernel for kernel in kernels if kernel[1:] != ("0", "0")] == []

"""Two hosts on one machine, made from network namespaces and joined by one link."""

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.programs import ROOT


def ip(command: str) -> None:
    subprocess.run(["ip", *command.split()], check=True)


@dataclass(frozen=True)
class Hosts:
    near: str
    far: str
    remote_shell: Path
    # Each host has its own disk at this path. The test sees the near host's.
    local_disk: Path

    def mpirun(self, ranks_per_host: int) -> list[str]:
        """The start of a command line. Rank 0 is on the near host; the other is named "far"."""
        slots = f"10.77.0.1:{ranks_per_host},10.77.0.2:{ranks_per_host}"
        return [
            *["ip", "netns", "exec", self.near, str(ROOT / "launch" / "env.sh"), "mpirun"],
            *["--mca", "plm_rsh_agent", str(self.remote_shell), "--bind-to", "none"],
            *["-H", slots, "-np", str(2 * ranks_per_host)],
        ]

    def cut_link(self) -> None:
        ip(f"-n {self.far} link set wire down")

    def mend_link(self) -> None:
        ip(f"-n {self.far} link set wire up")


def remove_host(name: str) -> None:
    # mpirun's daemon outlives a cut link.
    for pid in subprocess.check_output(["ip", "netns", "pids", name]).split():
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)
    ip(f"netns del {name}")


@contextlib.contextmanager
def two_hosts(folder: Path) -> Iterator[Hosts]:
    """Skips the test where namespaces cannot be made. The far disk's files land in far-disk."""
    near, far = (f"lockstep-{os.getpid()}-{name}" for name in ("near", "far"))
    with contextlib.ExitStack() as cleanup:
        for host in (near, far):
            if not shutil.which("ip") or subprocess.call(["ip", "netns", "add", host]) != 0:
                pytest.skip("making network namespaces needs root and iproute2")
            cleanup.callback(remove_host, host)
        ip(f"link add wire netns {near} type veth peer name wire netns {far}")
        for number, host in enumerate((near, far), 1):
            ip(f"-n {host} addr add 10.77.0.{number}/24 dev wire")
            ip(f"-n {host} link set wire up")
            ip(f"-n {host} link set lo up")

        hosts = Hosts(near, far, folder / "remote-shell", folder / "disk")
        hosts.local_disk.mkdir()
        (folder / "far-disk").mkdir()
        login = f"hostname far; mount --bind {folder}/far-disk {hosts.local_disk}"
        remote = f'ip netns exec {far} unshare --uts --mount sh -ec "{login}; $*"'
        hosts.remote_shell.write_text(f"#!/bin/sh\nshift\nexec {remote} >/dev/null 2>&1\n")
        hosts.remote_shell.chmod(0o755)
        yield hosts

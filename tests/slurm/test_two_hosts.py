"""Training over TCP on two hosts that share no disk for the cache or the output."""

import subprocess

import pytest

from slurm.jobs import slow_job
from support.checkout import wait_until
from support.hosts import two_hosts
from support.programs import BUILD
from support.runs import Output, flags, train

TIMEOUT = 6


@pytest.mark.cluster
def test_a_network_partition_ends_the_job_and_the_resume_matches_one_host(tmp_path):
    keys = slow_job(tmp_path, steps=40) | {"save_steps": 10, "logging_steps": 1}
    with two_hosts(tmp_path) as hosts:
        output = Output(hosts.local_disk / "run")
        places = {"output_dir": output.folder, "cache_dir": hosts.local_disk / "cache"}
        command = [*hosts.mpirun(1), BUILD / "train", *flags(keys | places)]
        log = tmp_path / "log"
        with log.open("w") as stderr:
            job = subprocess.Popen([*command, f"--ddp_timeout={TIMEOUT}"], stderr=stderr)
        wait_until(lambda: any(output.folder.glob("checkpoint-*0")) or job.poll() is not None)
        hosts.cut_link()
        assert job.wait(timeout=TIMEOUT) == 1, log.read_text()
        assert "rank 1 on far stopped answering" in log.read_text()

        hosts.mend_link()
        resumed = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert resumed.returncode == 0, resumed.stderr
    assert "resuming" in resumed.stderr
    assert [path.name for path in (tmp_path / "far-disk").iterdir()] == ["cache"]
    assert output.series() == pytest.approx(train(keys, tmp_path / "one-host").series(), rel=1e-4)

"""Messages and float sums between real ranks."""

import signal
import socket
import subprocess

import numpy as np
import psutil
import pytest

from comm.probe import ENV_SH, PROBE, errors, findings, launcher, run
from support.checkout import wait_until


@pytest.mark.parametrize(
    ("ranks", "transport"), [(0, ""), (1, ""), (3, "shared memory"), (2, "tcp")]
)
def test_messages_of_any_length_arrive(ranks, transport):
    result = run(launcher(ranks, transport), "messages")
    assert (result.returncode, result.stderr) == (0, "")
    size = max(ranks, 1)
    assert findings(result.stdout, "local") == [str(rank) for rank in range(size)]
    for key, value in {
        "size": str(size),
        "node": ",".join(map(str, range(size))),
        "host": socket.gethostname(),
        "any": str(2**size - 1),
        "halves": ",".join(str(rank + 0.5) for rank in range(size)),
    }.items():
        assert findings(result.stdout, key) == [value] * size


def test_a_plain_mpirun_is_quiet():
    result = run([ENV_SH, "mpirun", "--oversubscribe", "-np", "2"], "messages")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("variable", "advice"),
    [
        ("SLURM_STEP_NUM_TASKS", "--mpi=pmix"),
        ("PMI_SIZE", "--mpi=pmix"),
        ("OMPI_COMM_WORLD_SIZE", "env.sh mpirun"),
    ],
)
def test_processes_that_each_have_world_size_1_are_refused(variable, advice):
    result = run([], "messages", **{variable: "4"})
    assert result.returncode == 2
    [message] = errors(result.stderr)
    assert "started 4" in message and advice in message


@pytest.mark.parametrize(
    "variables",
    [
        {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "4", "SLURM_PROCID": "0"},
        {"SLURM_STEP_NUM_TASKS": "1", "SLURM_NTASKS": "4"},
        {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "4711"},
    ],
    ids=["batch script", "one task", "interactive shell"],
)
def test_one_process_may_run_in_a_larger_allocation(variables):
    assert findings(run([], "messages", **variables).stdout, "size") == ["1"]


def test_ctrl_c_ends_the_wait_for_a_rank_that_never_comes():
    command = [*launcher(1), PROBE, "messages", ":", "-np", "1", "sleep", "600"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as job:

        def waiting():
            """Once MPI_Init has started its threads."""
            ranks = psutil.Process(job.pid).children(recursive=True)
            return [r for r in ranks if r.name() == "comm_probe" and r.num_threads() > 3]

        try:
            wait_until(waiting, seconds=30)
            waiting()[0].send_signal(signal.SIGINT)
            assert job.wait(timeout=30) == 128 + signal.SIGINT
        finally:
            job.kill()


def sum_in_order(copies):
    """Each rank's slice is summed from its own copy onwards, in ring order, in fp32."""
    ranks, count = copies.shape
    total = np.empty(count, np.float32)
    for rank in range(ranks):
        part = slice(count * rank // ranks, count * (rank + 1) // ranks)
        total[part] = sum(copies[(rank + step) % ranks, part] for step in range(ranks))
    return total


@pytest.mark.parametrize(
    ("ranks", "transport"), [(1, ""), (2, "shared memory"), (4, "shared memory"), (3, "tcp")]
)
def test_floats_are_summed_in_a_fixed_order_and_gathered(ranks, transport, tmp_path):
    random = np.random.default_rng(ranks)
    counts = [("all_reduce", count) for count in (0, 1, 5, 70_001, 4_300_003)]
    for operation in ("reduce_scatter", "all_gather"):
        counts += [(operation, count) for count in (0, ranks, 4_300_008)]
    inputs = {case: random.random((ranks, case[1]), np.float32) - 0.5 for case in counts}
    for (operation, count), copies in inputs.items():
        for rank in range(ranks):
            copies[rank].tofile(tmp_path / f"{operation}-{count}.{rank}.f32")

    result = run(launcher(ranks, transport), "exchange", tmp_path)
    assert (result.returncode, result.stderr) == (0, "")

    for (operation, count), copies in inputs.items():
        if operation == "all_gather":
            expected = np.concatenate([np.split(copies[r], ranks)[r] for r in range(ranks)])
        else:
            expected = sum_in_order(copies)
        for rank in range(ranks):
            got = np.fromfile(tmp_path / f"{operation}-{count}.{rank}.f32.out", np.float32)
            mine = slice(count // ranks * rank, count // ranks * (rank + 1))
            part = mine if operation == "reduce_scatter" else slice(None)
            assert np.array_equal(got[part], expected[part]), (operation, count, rank)
    for file in tmp_path.iterdir():  # Hundreds of megabytes, which pytest would keep.
        file.unlink()


def test_unequal_slices_are_refused(tmp_path):
    for rank in range(2):
        np.zeros(3, np.float32).tofile(tmp_path / f"reduce_scatter.{rank}.f32")
    [message] = errors(run(launcher(2), "exchange", tmp_path).stderr)
    assert message.endswith("3 floats do not make 2 equal slices")

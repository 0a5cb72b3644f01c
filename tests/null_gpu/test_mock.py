"""The null GPU catches what the other tests count on it to catch."""

import os
import signal
import subprocess

import pytest

from null_gpu.harness import needs_null_gpu
from support import null_gpu

pytestmark = needs_null_gpu


@pytest.fixture
def probe(tmp_path_factory):
    def run(case, card="sm90", **variables):
        folder = tmp_path_factory.mktemp("trace")
        env = os.environ | null_gpu.environment(card, 4, folder) | variables
        command = [null_gpu.FOLDER / "misuse_probe", case]
        result = subprocess.run(command, env=env, cwd=folder, capture_output=True, check=False)
        return result.returncode, next(iter(null_gpu.read_traces(folder)), None)

    return run


@pytest.mark.parametrize(
    ("case", "launches"),
    [
        ("launch", 1),
        ("shared_memory_opted_in", 1),
        ("product", 1),
        ("pinned_copy", 1),
        ("segment", 1),
        ("gather", 0),
    ],
)
def test_a_call_at_the_limit_is_accepted(probe, case, launches):
    code, trace = probe(case)
    assert (code, trace.refusals(), trace.launches()) == (0, [], launches)


@pytest.mark.parametrize(
    ("case", "card", "reason"),
    [
        ("empty_grid", "sm90", "the grid"),
        ("tall_grid", "sm90", "the grid"),
        ("large_block", "sm90", "the block"),
        ("shared_memory", "sm90", "than it opted in to"),
        ("shared_memory_opted_in", "sm75", "the card has less shared memory"),
        ("long_product", "sm90", "out of bounds"),
        ("narrow_product", "sm90", "leading dimension"),
        ("mixed_product", "sm90", "types"),
        ("long_copy", "sm90", "out of bounds"),
        ("unmapped_page", "sm90", "out of bounds"),
        ("long_gather", "sm90", "out of bounds"),
        ("shifted_gather", "sm90", "not in place"),
    ],
)
def test_a_call_past_the_limit_is_refused(probe, case, card, reason):
    code, trace = probe(case, card)
    assert (code, trace.launches()) == (1, 0)
    assert reason in trace.refusals()[0]


@pytest.mark.parametrize(
    ("case", "blocking"),
    [
        ("stream_wait", {"cudaStreamSynchronize": 1}),
        ("free", {"cudaFree": 1}),
        ("segment", {"cuMemUnmap": 1}),
        ("pageable_copy", {"a copy with pageable memory": 1}),
        ("pinned_copy", {}),
    ],
)
def test_blocking_calls_are_recorded(probe, case, blocking):
    assert probe(case)[1].blocking_calls() == blocking


def test_only_a_status_read_ends_a_step(probe):
    assert [len(probe(case)[1].steps()) for case in ("status", "pinned_copy")] == [1, 0]


def test_a_matmul_has_its_precision_and_flops(probe):
    assert probe("product")[1].of("product") == [null_gpu.Event("product", "fp32", 1, 2 * 32**3)]


def test_a_context_is_recorded_by_its_gpu(probe):
    assert probe("launch")[1].contexts() == [0]
    assert probe("second_device")[1].contexts() == [1]
    assert probe("second_device", CUDA_VISIBLE_DEVICES="0,3")[1].contexts() == [3]
    assert probe("second_device", CUDA_VISIBLE_DEVICES="3")[0] == 1


def test_a_gpu_runs_out_of_memory(probe):
    assert probe("20_gibibytes", "sm86")[1].peak_reserved_bytes() == 20 << 30
    assert probe("20_gibibytes", "sm75")[0] == 1


def test_the_host_cannot_touch_device_memory(probe):
    assert probe("host_access")[0] == -signal.SIGSEGV

"""The GPU timers' behaviour. Their accuracy is measured in benchmarks/timing."""

import pytest

from kernelwatch.results import Status
from kernelwatch_runner.worker.timers.burst import samples_and_calls
from tests.support.sides import measured, side_of

SUITE = """
import torch, triton, triton.language as tl

@triton.jit
def double(x, y, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, 2 * tl.load(x + at))

@case("double", providers=["right", "unwritten", "illegal", "waits", "overstated", "two_kernels"])
def doubled(provider, device):
    x = torch.randn(2**20, device=device)

    def run():
        if provider == "two_kernels":
            return x * 4 / 2
        y = torch.empty_like(x)
        blocks = {"unwritten": 1023, "illegal": 2**21}.get(provider, 1024)
        double[(blocks,)](x, y, BLOCK=1024)
        if provider == "waits":
            y[0].item()
        return y

    moved = 2**33 if provider == "overstated" else 2**23
    return Workload(run=run, reference=lambda: 2 * x, tolerance=0.1, bytes=moved)
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    side = side_of(tmp_path_factory.mktemp("burst"), SUITE)
    return {one.provider: one for one in measured(side, "cuda").values()}


@pytest.mark.gpu
def test_each_timer_gives_its_own_metric(results):
    right = results["right"]
    names = {"device_time", "call_time", "kernel_time", "host_time", "peak_memory", "error"}
    assert (set(right.metrics), right.message) == (names, None)
    assert right.metrics["peak_memory"].value == 4 * 2**20


@pytest.mark.gpu
def test_evidence_shows_triton_and_vendor_kernels(results):
    (ours,) = results["right"].evidence.kernels
    assert (ours.name, ours.origin, ours.spills, ours.mma) == ("double", "triton", 0, 0)
    assert ours.config["BLOCK"] == 1024
    assert results["right"].evidence.allocations == 1
    theirs = results["two_kernels"].evidence
    assert theirs.launches == 2
    assert all(k.origin == "vendor" and k.registers and k.spills is None for k in theirs.kernels)


@pytest.mark.gpu
def test_an_unwritten_output_is_poisoned(results):
    assert results["unwritten"].status is Status.WRONG
    assert "NaN" in results["unwritten"].message


@pytest.mark.gpu
def test_an_illegal_access_costs_one_case(results):
    assert [name for name, one in results.items() if one.status is Status.CRASHED] == ["illegal"]


@pytest.mark.gpu
def test_a_call_that_waits_for_the_device_is_noticed(results):
    assert results["waits"].status is Status.OK
    assert "host time is part of device_time" in results["waits"].message
    assert results["waits"].host_share > 0.5
    assert results["right"].host_share is None


@pytest.mark.gpu
def test_a_rate_above_the_peak_is_refused(results):
    assert results["overstated"].status is Status.WRONG
    assert "times the device's peak" in results["overstated"].message


WOKEN = """
import itertools, torch
from concurrent.futures import ThreadPoolExecutor

pool = ThreadPoolExecutor(1)

@case("woken", params=[{"after": call} for call in (0, 1, 2, 3, "every")])
def woken(device, after):
    x, calls = torch.randn(2**20, device=device), itertools.count()

    def run():
        if after in (next(calls), "every"):
            pool.submit(time.sleep, 0.02)
        return 2 * x

    return Workload(run=run)
"""


@pytest.mark.gpu
def test_a_thread_that_wakes_once_does_not_change_the_timer(tmp_path):
    results = measured(side_of(tmp_path, WOKEN), "cuda").values()
    drained = [one.params["after"] for one in results if "wall clock" in (one.message or "")]
    assert drained == ["every"]


UNCAPTURABLE = """
import os, torch
from kernelwatch.suite import backward

@case("short", params=[{"n": n} for n in (1024, 2048, 4096)], providers=[PROVIDER])
def short(provider, device, n):
    x = torch.randn(n, device=device, requires_grad=provider == "backward")

    def asks_its_stream():
        torch.cuda.current_stream().query()
        return 2 * x

    run = backward(x.sin(), x) if provider == "backward" else asks_its_stream
    return Workload(run=run, details={"process": os.getpid()})
"""


@pytest.mark.gpu
@pytest.mark.parametrize(("provider", "processes"), [("backward", 1), ("asks", 2)])
def test_a_call_that_cannot_be_captured_costs_one_worker_at_most(tmp_path, provider, processes):
    side = side_of(tmp_path, UNCAPTURABLE.replace("PROVIDER", repr(provider)))
    results = measured(side, "cuda").values()
    assert [one.status for one in results] == 3 * [Status.OK]
    assert len({one.evidence.details["process"] for one in results}) == processes


@pytest.mark.parametrize(
    ("device_ms", "host_ms", "expected"),
    [
        (0.003, 0.01, (3, 64)),
        (0.4, 0.6, (3, 8)),
        (0.55, 0.3, (3, 8)),
        (0.1, 3.0, (3, 2)),
        (0.55, 0.02, (1, 1)),
        (0.1, 20.0, (1, 1)),
    ],
)
def test_a_sample_outlasts_the_host_s_slow_start_if_that_could_show(device_ms, host_ms, expected):
    assert samples_and_calls(device_ms, host_ms) == expected

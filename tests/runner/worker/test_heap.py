"""Where a real worker's buffers lie. Times would show the same, but only on some processors."""

import mmap
import platform
import subprocess
import sys
import textwrap
from collections import Counter

import pytest

from kernelwatch.selection import Selection
from kernelwatch_runner.session import Worker
from kernelwatch_runner.side import Bench
from tests.support.scripts import command, script_project
from tests.support.sides import measured, side_of

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it steers only glibc")

OWN_PAGES = 16
"""How far into its first page such a buffer starts."""
SIZES = [5000, 40_000, 500_000, 3_000_000]
LIBRARY = """
import os, resource
import numpy as np

LOG = os.open({log!r}, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

def note(*numbers):
    os.write(LOG, " ".join(map(str, numbers)).encode() + b"\\n")

def address(size):
    return np.empty(size, np.uint8).ctypes.data

def faults():
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt

def address_space():
    with open("/proc/self/statm", "rb", buffering=0) as file:
        return int(file.read(100).split()[0]) * resource.getpagesize()

def leave_a_hole(blocks=4000):
    return [bytearray(1500) for _ in range(blocks)][-1]

KEPT = leave_a_hole()
"""
NOTE_INPUTS = f"note(*map(address, {SIZES[1:]}))"
"""The smallest would fit where the interpreter happened to free a block since the last fill."""


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


def library(log):
    return LIBRARY.format(log=str(log))


def suite_side(log, suite):
    return side_of(log.parent, library(log) + textwrap.dedent(suite))


def noted(log):
    return [[int(word) for word in line.split()] for line in log.read_text().splitlines()]


def page_offsets(log):
    return {address % mmap.PAGESIZE for line in noted(log) for address in line}


def noted_in_bursts(log, suite, bursts=1):
    with Worker(suite_side(log, suite), Bench("cpu")) as worker:
        trial = worker.open(worker.entries(Selection())[0], explain=False)
        log.write_text("")
        assert all(trial.burst() for _ in range(bursts))
        return noted(log)


FILLS_A_RIDDLED_HEAP = """
import random
from kernelwatch_runner.worker.heap import SMALLEST_BUFFER, steered_heap

heap, chance = steered_heap(), random.Random(0)
for blocks in range(20, 1000, 10):
    made = [bytearray(chance.randrange(520, 4000)) for _ in range(blocks)]
    made = [block for block in made if chance.random() < 0.3]
    heap.fill()
    note(address(SMALLEST_BUFFER))
"""


def test_filling_many_holes_leaves_no_room_for_the_smallest_buffer(log):
    subprocess.run([sys.executable, "-c", library(log) + FILLS_A_RIDDLED_HEAP], check=True)
    assert page_offsets(log) == {OWN_PAGES}


def test_a_cases_inputs_lie_alike_whatever_came_before(log):
    suite = f"""
    @case("op", params=[{{"n": 1}}, {{"n": 2}}], providers=["a", "b"])
    def op(n):
        {NOTE_INPUTS}
        return Workload(run=lambda: np.ones(n * 2**17).sum())
    """
    measured(suite_side(log, suite))
    assert len(noted(log)) >= 4
    assert page_offsets(log) == {OWN_PAGES}


SCRIPT = f"""
    '''The hooks between its statements must leave these two first.'''
    from __future__ import annotations
    import timeit
    from mylib import *

    for n in (1, 2, 3):
        {NOTE_INPUTS}
        timeit.timeit(lambda: leave_a_hole(n * 1000), number=1)
    assert __doc__
"""
TESTS = f"""
    import pytest
    from mylib import *

    @pytest.mark.parametrize("n", [1, 2, 3])
    def test_op(benchmark, n):
        {NOTE_INPUTS}
        benchmark(leave_a_hole, n * 1000)
"""


@pytest.mark.parametrize("flag", ["--script", "--pytest"])
def test_a_scripts_inputs_lie_alike_whatever_came_before(log, flag):
    files = {"src/mylib.py": library(log), "test_op.py": SCRIPT if flag == "--script" else TESTS}
    run, _ = command(script_project(log.parent / "project", files), "run", flag, "test_op.py")
    assert [one["status"] for one in run["results"]] == ["ok"] * 3
    assert page_offsets(log) == {OWN_PAGES}


@pytest.mark.parametrize("size", SIZES)
def test_a_calls_buffer_takes_each_alignment_and_each_part_of_a_page(log, size):
    suite = f"""
    @case("op")
    def op():
        return Workload(run=lambda: note(address({size})))
    """
    addresses = [address for (address,) in noted_in_bursts(log, suite, 30)]
    counts = Counter(address % 64 for address in addresses)
    assert counts.keys() == {0, 16, 32, 48}
    assert len(set(counts.values())) == 1
    assert {address % 4096 // 1024 for address in addresses} == {0, 1, 2, 3}


def test_an_old_hole_does_not_part_a_calls_buffers(log):
    suite = """
    HOLE = leave_a_hole(100)

    def run():
        first, second = np.empty(100_000, np.uint8), np.empty(100_000, np.uint8)
        note(second.ctypes.data - first.ctypes.data)

    @case("op")
    def op():
        return Workload(run=run)
    """
    gaps = [gap for (gap,) in noted_in_bursts(log, suite)]
    assert 100_000 < min(gaps) <= max(gaps) < 110_000


FAULTS = """
    def work():
        before = faults()
        [np.ones(size, np.uint8) for size in (2**20, 2**20, 2**27)]
        note(faults() - before)
"""
FEW_FAULTS = 32
"""Even as huge pages, its largest buffer has twice as many."""


def test_a_timed_call_does_not_wait_for_new_pages(log):
    suite = """
    @case("op")
    def op():
        return Workload(run=work)
    """
    assert max(noted_in_bursts(log, FAULTS + suite))[0] < FEW_FAULTS


def test_nor_does_a_process_that_the_case_forked(log):
    suite = """
    import multiprocessing

    def serve(pipe):
        while pipe.recv():
            pipe.send(work())

    @case("op")
    def op():
        ours, its = multiprocessing.Pipe()
        multiprocessing.get_context("fork").Process(target=serve, args=[its], daemon=True).start()
        return Workload(run=lambda: (ours.send(True), ours.recv()))
    """
    assert max(noted_in_bursts(log, FAULTS + suite))[0] < FEW_FAULTS


def test_later_cases_use_the_same_room_again(log):
    suite = """
    PINS = []

    @case("op", params=[{"n": n} for n in range(12)])
    def op(n):
        note(address_space())

        def run():
            buffer = np.empty(2**24, np.uint8)
            is_on_the_heap = buffer.ctypes.data % 4096 != 16
            if is_on_the_heap and len(PINS) == n:  # These outlive it, so it leaves a hole.
                PINS.append([bytearray(4000) for _ in range(50)])

        return Workload(run=run)
    """
    measured(suite_side(log, suite))
    sizes = [size for (size,) in noted(log)]
    assert sizes[-1] - sizes[0] < 6 * 2**24


def test_more_inputs_than_can_be_mapped_do_not_make_the_heap_grow(log):
    suite = """
    @case("op")
    def op():
        global MANY, CRUMBS
        MANY = [bytes(4500) for _ in range(20_000)]
        CRUMBS = [bytes(2000) for _ in range(2000)][::2]
        return Workload(run=lambda: note(address_space()))
    """
    sizes = [size for (size,) in noted_in_bursts(log, suite)]
    assert max(sizes) - min(sizes) < 2**21

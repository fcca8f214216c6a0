import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kernelwatch.suite import Workload
from kernelwatch_runner.worker import threads
from kernelwatch_runner.worker.heap import Heap
from kernelwatch_runner.worker.timers import Mode
from kernelwatch_runner.worker.timers.wall import WallTimer


@pytest.mark.parametrize(
    ("works_after", "mode"),
    [
        (range(1), Mode.QUEUE),
        (range(0, 99, 6), Mode.QUEUE),
        (range(0, 99, 4), Mode.DRAIN),
        (range(99), Mode.DRAIN),
    ],
)
def test_only_a_thread_that_keeps_working_after_the_calls_is_waited_for(
    works_after, mode, monkeypatch
):
    calls, every_thread = itertools.count(), threads._others

    def ours():
        """Other tests leave threads behind."""
        return {one: at for one, at in every_thread().items() if one.name.startswith("woken")}

    def run():
        if next(calls) in works_after:
            pool.submit(time.sleep, 0.05)

    monkeypatch.setattr(threads, "_others", ours)
    with ThreadPoolExecutor(1, "woken") as pool:
        timer = WallTimer(Workload(run), threads.Threads(), Heap(), None, Mode.QUEUE, False)
    assert timer.mode is mode

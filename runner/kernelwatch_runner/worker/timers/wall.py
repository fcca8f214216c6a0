"""The wall clock, for suites that run on the CPU."""

import math
import statistics
import time
import tracemalloc
from random import Random
from typing import Any

from kernelwatch.suite import Workload
from kernelwatch_runner.worker.heap import ALIGNMENTS, Heap
from kernelwatch_runner.worker.stopwatch import seconds_taken
from kernelwatch_runner.worker.threads import Threads
from kernelwatch_runner.worker.timers import Metrics, Mode, metric, no_collection

SAMPLE_MS = 1.0
"""Short calls are repeated to fill this, which is far above the clock's cost."""
LONGEST_SAMPLE_MS = 100.0
MOST_RESET_CALLS = 16
"""With a `reset`, which may be far slower than the call."""
BURST_MS = 5.0
"""A core's speed wanders within tens of ms, so many short turns cancel more than a few long."""
MOST_SAMPLES = 3
STABLE_WITHIN = 0.01
MOST_WARM_BURSTS = 6
LONGEST_WARM_SECONDS = 0.5


class WallTimer:
    name = "wall_time"
    method = "wall/2"
    call_method: str | None = None
    caution: str | None = None
    capture_failed = False

    def __init__(
        self,
        workload: Workload,
        threads: Threads,
        heap: Heap,
        calls: int | None,
        mode: Mode,
        explain: bool,
    ) -> None:
        self._workload, self._threads, self._heap = workload, threads, heap
        self._random = Random()
        self._output: Any = None
        self.evidence: dict[str, Any] = {}
        self.hazards: dict[str, str] = {}
        self.mode, self.calls = max(mode, Mode.QUEUE), 1
        self._call()
        if threads.finish() and threads.work_after(self._call):
            self.mode = Mode.DRAIN
        most = MOST_RESET_CALLS if workload.reset else float("inf")
        heap.fill()
        while not _is_enough(self.calls, taken := self._estimate()) and self.calls < most:
            self.calls *= 2
        per_call = taken / self.calls
        # The other side's count is taken only if it keeps a sample short on this side too.
        if calls is not None and calls <= most and calls * per_call <= LONGEST_SAMPLE_MS:
            self.calls = calls
        self._samples = max(1, min(MOST_SAMPLES, int(BURST_MS / (per_call * self.calls))))
        self.metrics = self._peak_memory() if explain else {}
        self._warm_up()

    def _estimate(self) -> float:
        """The first calls to use a stretch of the heap wait for its pages."""
        taken = self._time(self.calls)
        is_in_doubt = _is_enough(self.calls, taken) and taken < LONGEST_SAMPLE_MS
        return min(taken, self._time(self.calls)) if is_in_doubt else taken

    def _warm_up(self) -> None:
        """Until two bursts agree."""
        deadline = time.monotonic() + LONGEST_WARM_SECONDS
        previous = math.inf
        for _ in range(MOST_WARM_BURSTS):
            level = statistics.median(self.burst())
            if abs(level - previous) <= STABLE_WITHIN * level or time.monotonic() > deadline:
                return
            previous = level

    def use(self, mode: Mode) -> None:
        self.mode = max(self.mode, mode)

    def _call(self) -> None:
        self._reset()
        self._workload.run()

    def _reset(self) -> None:
        if self._workload.reset is not None:
            self._workload.reset()

    def _time(self, calls: int) -> float:
        """The calls are shared between the alignments. Too few for that get some by chance."""
        alignments = self._random.sample(ALIGNMENTS, min(calls, len(ALIGNMENTS)))
        taken = 0.0
        for alignment in alignments:
            self._output = None
            self._heap.offer(alignment)
            taken += self._time_as_placed(calls // len(alignments))
        return taken

    def _time_as_placed(self, calls: int) -> float:
        if self._workload.reset is None:
            return self._time_in_a_row(calls)
        taken = 0.0
        for _ in range(calls):
            self._reset()
            taken += self._time_in_a_row(1)
        return taken

    def _time_in_a_row(self, calls: int) -> float:
        run, self._output = self._workload.run, None

        def call() -> None:
            for _ in range(calls - 1):
                run()
            self._output = run()
            if self.mode is Mode.DRAIN:
                self._threads.wait()

        return seconds_taken(call, 1) * 1e3

    def burst(self) -> list[float]:
        with no_collection():
            return [self._time(self.calls) / self.calls for _ in range(self._samples)]

    def call_burst(self) -> list[float]:
        return self.burst()

    def last_output(self) -> Any:
        return self._output

    def _peak_memory(self) -> Metrics:
        """Memory that Python and NumPy allocate. Tracing it can slow a call twentyfold."""
        self._reset()
        tracemalloc.start()
        try:
            self._workload.run()
            self._threads.finish()
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        return {"peak_memory": metric("B", [peak], "tracemalloc/1")}

    def sustain(self, seconds: float) -> tuple[int, float]:
        calls, taken = 0, 0.0
        deadline = time.monotonic() + seconds
        while not calls or time.monotonic() < deadline:
            taken += self._time(self.calls)
            calls += self.calls
        return calls, taken


def _is_enough(calls: int, ms: float) -> bool:
    """For a sample. It has a call for each alignment, unless that would make a burst long."""
    return ms >= (SAMPLE_MS if calls >= len(ALIGNMENTS) else BURST_MS)

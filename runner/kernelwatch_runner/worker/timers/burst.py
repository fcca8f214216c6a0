"""`device_time`: short bursts with a cold cache, over rotating buffers. Also `call_time`.

Bursts are short and rested because a GPU under steady load hits its power cap and slows, by an
amount that depends on what ran before. `sustain` measures that state on purpose.
"""

import statistics
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from kernelwatch.suite import Workload
from kernelwatch_runner.worker.checks.subject import Subject
from kernelwatch_runner.worker.cpu import host_name
from kernelwatch_runner.worker.gate import Sample
from kernelwatch_runner.worker.gpu import Gpu
from kernelwatch_runner.worker.inputs import Relocation, runs_backward
from kernelwatch_runner.worker.timers import Mode, metric, no_collection
from kernelwatch_runner.worker.timers.plan import Plan, nominal_ms, plan_for, pool_budget
from kernelwatch_runner.worker.timers.pool import BufferSet, Pool
from kernelwatch_runner.worker.timers.profile import profile_calls

BURST_MS = 4.0
SAMPLES_IN_A_BURST = (2, 5)
SLOW_CALL_MS = 50.0
"""Past this a call heats the card by itself, so it gets one sample a burst and a shorter rest."""
REST_FACTOR = 3.0
"""The device idles this many times as long as it worked."""
GRAPH_FROM_CALLS = 8
HOLD_MARGIN = 1.5
SHORTEST_HOLD_MS = 0.15
LONGEST_HOLD_MS = 200.0
LEAK_RETRIES = 4
HOLD_GROWTH = 4
"""Enough to outlast a busy host, so that only a call that waits for the device keeps leaking."""
GRAPH_LOST_WORK = 0.25
"""A graph this much faster than the queued calls missed some: they ran on another stream."""
CALL_SAMPLE_MS = 1.0
MOST_CALLS_IN_A_ROW = 64
LEADING_CALLS = 2
SETTLING_CALLS = 8
SETTLING_MS = 8.0
"""The host is slow for five calls or more after a pause. That must spoil only the first sample."""
SUSTAIN_BATCH_MS = 50.0

LEAK_CAUTION = (
    "host time is part of device_time: the call waits for the device, or launches more than can "
    "be queued. kernel_time leaves it out."
)
DRAIN_CAUTION = (
    "device_time is taken by the wall clock, launch included, since work runs on a stream or a "
    "thread that the call does not wait for"
)


class BurstTimer:
    name = "device_time"

    def __init__(
        self,
        gpu: Gpu,
        first: Workload,
        subject: Subject,
        build: Callable[[], Workload] | None,
        set_bytes: int,
        calls: int | None,
        mode: Mode,
        explain: bool,
    ) -> None:
        """With no `build`, the other sets are copies of the first one's tensors."""
        self._gpu, self._subject, self._threads = gpu, subject, subject.threads
        self._is_cold = first.cache == "cold"
        self.method = "burst/1" if self._is_cold else "warm/1"
        # Hosts differ by a factor of two, so each kind has a series of its own.
        self.call_method: str | None = f"calls/2 on {host_name()}"
        self.caution: str | None = None
        self.evidence: dict[str, Any] = {}
        self.hazards: dict[str, str] = {}
        self.capture_failed = False
        self._is_ready = False
        self._pool = Pool(first)
        self._graph: torch.cuda.CUDAGraph | None = None
        self.mode, self.calls, self._hold_ms = max(mode, Mode.QUEUE), 1, SHORTEST_HOLD_MS
        self.metrics = {"peak_memory": metric("B", [self._pool.peak_bytes()], "allocator/1")}
        if self._threads.finish() and self._threads.work_after(self._call):
            self.mode = Mode.DRAIN
        self._call_ms = min(self._times(2))
        if explain:
            self._explain()
        if self.mode is Mode.QUEUE and all(self._is_busy_afterwards() for _ in range(3)):
            self.use(Mode.DRAIN)
            self._call_ms = min(self._times(2))
        plan = self._plan(first, set_bytes, calls, can_rotate=build is not None)
        self._pool.grow(plan.sets, partial(self._another_set, build))
        fewest, most = SAMPLES_IN_A_BURST
        self._samples = max(fewest, min(most, int(BURST_MS / (self._call_ms * plan.calls))))
        self._samples = self._samples if self._call_ms < SLOW_CALL_MS else 1
        self._host_ms = [one.host_ms for one in self._take(min(self._samples, 3))]
        self.metrics["host_time"] = metric("ms", self._host_ms, "launch/1")
        self.calls = plan.calls
        self._hold_ms *= self.calls
        if mode is Mode.GRAPH and build is not None and self._suits_a_graph():
            self._capture()
        self._times(1)  # At the final size, so that the hold fits it.
        self._is_ready = True
        self._rest(4 * self._call_ms * self.calls)

    def _call(self) -> None:
        self._pool.reset()
        self._pool.call()

    def _plan(self, first: Workload, set_bytes: int, calls: int | None, can_rotate: bool) -> Plan:
        nominal = nominal_ms(first.flops, first.bytes or set_bytes)
        budget = pool_budget(self._gpu.cache_bytes, self._gpu.memory_bytes)
        if not self._is_cold:
            plan = plan_for(nominal, self._call_ms, 0, budget, calls)
            return Plan(1 if first.reset else plan.calls, 1)
        # A backward pass reads what its graph saved, and that cannot be moved.
        is_pinned = any(getattr(one.value, "grad_fn", None) for one in self._subject.inputs)
        if not can_rotate and (is_pinned or not self._subject.inputs):
            return Plan(1, 1)
        return plan_for(nominal, self._call_ms, set_bytes, budget, calls)

    def _another_set(self, build: Callable[[], Workload] | None) -> BufferSet:
        if build is None:
            return BufferSet(self._pool.sets[0].workload, Relocation(self._subject.inputs))
        return BufferSet(build())

    def _explain(self) -> None:
        """A profiler that is missing or not permitted costs the evidence, and not the result."""

        def call() -> None:
            self._pool.call()
            self._threads.finish()

        # The profiler slows each launch, and streams show their order only while they are held.
        hold_ms = min(2 * self._hold_ms + 1.5, LONGEST_HOLD_MS)
        calls = 3 if self._call_ms < SLOW_CALL_MS else 1
        try:
            profile = profile_calls(call, self._pool.reset, self._gpu.gate, calls, hold_ms)
        except Exception:
            traceback.print_exc()
            return
        if profile is None:
            return
        self.evidence = profile.evidence
        if profile.times:
            self.metrics["kernel_time"] = metric("ms", profile.times, "profiler/1")
        if profile.unjoined:
            self.hazards["stream"] = profile.unjoined
        if profile.unjoined or profile.starts_early:
            self.use(Mode.DRAIN)
            self._call_ms = min(self._times(2))

    def _is_busy_afterwards(self) -> bool:
        """Whether another stream works on when the current one is done. It needs no profiler."""
        streams = self._gpu.pooled_streams
        self._sample().ms()
        is_busy = not all(stream.query() for stream in streams)
        torch.cuda.synchronize()
        return is_busy

    def _suits_a_graph(self) -> bool:
        """Autograd goes back on the stream that it went forward on, which would end a capture."""
        if self.mode is not Mode.QUEUE or self.caution or self.calls < GRAPH_FROM_CALLS:
            return False

        def call() -> None:
            self._pool.sets[0].reset()
            self._pool.sets[0].call()

        return not runs_backward(call, self._subject.inputs)

    def _capture(self) -> None:
        """A graph leaves smaller and steadier gaps between tiny kernels than a queue does."""
        (queued,) = self._take(1)
        try:
            graph = self._pool.capture(self._gpu.side_stream, self.calls)
        except Exception:
            self.capture_failed = True
            self._gpu.mend_failed_capture()
            return
        self._pool.reset(self.calls)
        with self._subject.spoiled(output := self.last_output()) as is_untouched:
            graph.replay()
            is_empty = is_untouched(output, torch.cuda.synchronize)
        self._pool.reset(self.calls)
        replayed = self._gpu.gate.sample(graph.replay, SHORTEST_HOLD_MS, self._is_cold)
        if not is_empty and (queued.leaked or replayed.ms() > GRAPH_LOST_WORK * queued.ms()):
            self._graph, self.mode, self._hold_ms = graph, Mode.GRAPH, SHORTEST_HOLD_MS

    def use(self, mode: Mode) -> None:
        if mode > self.mode:
            self.mode = mode
            self._hold_ms = self.calls * SHORTEST_HOLD_MS

    def _launch(self) -> None:
        if self._graph is not None and self.mode is Mode.GRAPH:
            self._graph.replay()
        else:
            self._pool.call(self.calls)

    def _sample(self) -> Sample:
        self._pool.reset(self.calls)
        return self._gpu.gate.sample(self._launch, self._hold_ms, self._is_cold)

    def _take(self, count: int) -> list[Sample]:
        """Samples that host time did not leak into, if holding the stream longer can give any."""
        for _ in range(LEAK_RETRIES + 1):
            with no_collection():
                samples = [self._sample() for _ in range(count)]
            self._drain()
            self._rest(sum(sample.ms() for sample in samples))
            if self.caution is not None:
                return samples
            clean = [sample for sample in samples if not sample.leaked]
            host_ms = statistics.median(sample.host_ms for sample in samples)
            if 2 * len(clean) > count:
                self._hold_ms = SHORTEST_HOLD_MS + HOLD_MARGIN * host_ms
                return clean
            if self._hold_ms >= LONGEST_HOLD_MS:
                break
            self._hold_ms = min(max(HOLD_GROWTH * self._hold_ms, 2 * host_ms), LONGEST_HOLD_MS)
        self.caution, self._hold_ms = LEAK_CAUTION, 0.0
        return self._take(count)

    def _times(self, count: int) -> list[float]:
        if self.mode is not Mode.DRAIN:
            return [sample.ms() / self.calls for sample in self._take(count)]
        self.caution = DRAIN_CAUTION
        times = []
        for _ in range(count):
            self._pool.reset(self.calls)
            if self._is_cold:
                self._gpu.gate.flush()
            times.append(self._by_the_clock(self._launch))
        self._rest(sum(times))
        return [one / self.calls for one in times]

    def _by_the_clock(self, launch: Callable[[], object]) -> float:
        torch.cuda.synchronize()
        with no_collection():
            began = time.perf_counter()
            launch()
            self._drain()
            return (time.perf_counter() - began) * 1e3

    def _drain(self) -> None:
        if self.mode is Mode.DRAIN and self._threads.exist():
            self._threads.wait()
        torch.cuda.synchronize()

    def _rest(self, worked_ms: float) -> None:
        """The few samples that only prepare it share one rest, at the end."""
        if self._is_ready:
            time.sleep(REST_FACTOR * min(worked_ms, SLOW_CALL_MS) / 1e3)

    def burst(self) -> list[float]:
        return self._times(self._samples)

    def call_burst(self) -> list[float]:
        """Calls in a row on one set of buffers, as a caller's loop makes them: with no rest."""
        first, host_ms = self._pool.sets[0], min(self._host_ms)
        samples, calls = samples_and_calls(self._call_ms, host_ms)
        if first.workload.reset or max(self._call_ms, host_ms) > SLOW_CALL_MS:
            calls = 1
        elif self.mode is not Mode.DRAIN:
            return self._in_steady_state(first.workload.run, samples, calls)
        times = []
        for _ in range(samples):
            first.reset()
            times.append(self._by_the_clock(partial(_in_a_row, first.workload.run, calls)) / calls)
        return times

    def _in_steady_state(self, run: Callable[[], object], samples: int, calls: int) -> list[float]:
        """Real time between marks in the stream, which nothing holds: host or device may lag.

        Calls before the first mark fill the pipeline, so that waking the host and the wait for
        the last kernel are left out. Nothing waits between the samples, or each would start slow.
        """
        launch = partial(_in_a_row, run, calls)
        with no_collection():
            _in_a_row(run, LEADING_CALLS)
            taken = [self._gpu.gate.unheld(launch) for _ in range(samples)]
        return [max(sample.ms(), sample.host_ms) / calls for sample in taken]

    def last_output(self) -> Any:
        return self._pool.sets[0].output

    def sustain(self, seconds: float) -> tuple[int, float]:
        batch = max(1, int(SUSTAIN_BATCH_MS / max(self._call_ms, *self._host_ms)))
        if self._pool.sets[0].workload.reset is not None:
            batch = min(batch, len(self._pool.sets))
        calls, taken, began = 0, 0.0, time.perf_counter()
        while time.perf_counter() - began < seconds:
            self._pool.reset(batch)
            taken += self._by_the_clock(partial(self._pool.call, batch))
            calls += batch
        return calls, taken


def samples_and_calls(device_ms: float, host_ms: float) -> tuple[int, int]:
    """The samples in a burst of `call_time`, and the calls in each. Only the host is noisy."""
    each_ms = max(device_ms, host_ms)
    calls = max(1, min(MOST_CALLS_IN_A_ROW, int(CALL_SAMPLE_MS / each_ms)))
    if host_ms <= device_ms / 2 or each_ms >= BURST_MS:
        return 1, calls
    return 3, max(calls, min(SETTLING_CALLS, int(SETTLING_MS / each_ms)))


def _in_a_row(run: Callable[[], object], calls: int) -> None:
    for _ in range(calls):
        run()

"""The checks of one workload: its first call before it is timed, and all the rest afterwards.

A call is `Wrong` if no caller could want what it does. Anything that some caller might want, such
as working in place, is only recorded as its behaviour, for a duel to compare.
"""

import gc
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from kernelwatch.suite import Workload
from kernelwatch_runner.worker import cpu, seeding
from kernelwatch_runner.worker.buffers import (
    ArrayBuffer,
    Buffer,
    buffers_in,
    digest_of,
    signatures_of,
    tracked_in,
)
from kernelwatch_runner.worker.checks import fences, switches, wide_values
from kernelwatch_runner.worker.checks.definition import check_hashes
from kernelwatch_runner.worker.checks.outputs import BadCheck, Difference, judge, snapshot
from kernelwatch_runner.worker.checks.record import Record, record_of
from kernelwatch_runner.worker.inputs import Inputs, find_buffers
from kernelwatch_runner.worker.stopwatch import seconds_taken
from kernelwatch_runner.worker.threads import Threads

if TYPE_CHECKING:
    from kernelwatch_runner.worker.gpu import Gpu

CALL_SEED = 1
SLACK = 2.0
"""A tolerance was chosen for the seeded inputs, and other values may round a little worse."""
WIDE_SLACK = 10.0
"""And not at all for values of another size."""
REPEATS = 3
MOST_REPEATS, REPEATING_SECONDS = 32, 0.01
"""A short call is repeated more, to catch one that fails only now and then."""
LEAST_LEAK_BYTES = {True: 1, False: 4096}
"""For each call, on a GPU and on the CPU, whose heap also holds Python's own growth."""
MOST_INPUTS_TRIED = 8
MEMORY_FOR_COPIES = 0.1
SUSPICIOUS_WHEN_REPEATED, FASTER_WHEN_REPEATED = 1.5, 4.0
TIMING_FLOOR_SECONDS = 2e-4

Values = Mapping[str, Any]


class Wrong(Exception):
    def __init__(self, message: str, error: float | None = None) -> None:
        super().__init__(message)
        self.error = error


class Checker:
    """It makes the first call. Only a `thorough` one keeps what `recheck` needs."""

    def __init__(self, workload: Workload, gpu: "Gpu | None", thorough: bool) -> None:
        self._workload, self._gpu = workload, gpu
        self.threads = Threads()
        self.hazards: dict[str, str] = {}
        self._reset()
        self._own = find_buffers(workload.run)
        self._shared = find_buffers(workload.reference if thorough else None)
        room = MEMORY_FOR_COPIES * (gpu.memory_bytes if gpu else cpu.memory_bytes())
        self._inputs = Inputs(self._all(self._own, self._shared) if thorough else {}, room)
        self._state = switches.current_state()
        if workload.reference is None:
            seeding.seed(CALL_SEED)
        self._expected = self._reference()
        self._rewind = seeding.bookmark()
        self._has_threads = self._can_be_fenced = False
        with self._poisoned():
            output = workload.run()
        self._finish()
        self._switches = switches.left_changed(self._state, switches.current_state())
        self._switches |= switches.replaced_functions() if thorough else {}
        self._writes = self._inputs.changed()
        self._outputs = signatures_of(output)
        self._tracked = tracked_in(output)
        self.output_bytes = sum(one.size for one in buffers_in(output).values())
        self._first = self._record(output) if thorough else Record({})
        self.difference = self._judged(output, self._expected)
        if self.difference.fault:
            raise Wrong(self.difference.fault, self.difference.error)
        self._expected = self._expected if thorough else None
        self._ignores: list[str] = []
        self._aliases: list[str] = []
        self._reuses: list[str] = []
        self._on_new_values: Record | None = None
        self._spread = 0.0

    @property
    def inputs(self) -> list[Buffer]:
        return list(self._own.values())

    def recheck(self, timed: Any, rebuild: Callable[[], Workload] | None) -> dict[str, Any]:
        """Give its behaviour. `timed` is the output of its last timed call."""
        self._writes |= self._inputs.changed()
        last = None if self._is_first(timed) else self._verdict(timed)
        try:
            self._check_fences()
            self._check_seed()
            is_remembered = self._check_with_outputs_spoiled(timed)
            is_repeatable = self._check_repeats()
            if last and is_repeatable and self._workload.reference is not None:
                raise Wrong(f"a timed call was wrong, though the first was right: {last}")
            self._check_new_values(rebuild, is_remembered)
        finally:
            self.put_back()
        return self._behaviour()

    def on_wide_values(self, is_judged: bool, like: str | None) -> dict[str, Any] | None:
        """Its output in short and, if asked, the reference's verdict. None if no input suits.

        `like` is the other side's digest of its inputs. A side that holds others, such as a fused
        weight, would be given other values.
        """
        read = {name: one for name, one in self._inputs.buffers.items() if self._is_read(name)}
        if not (wide := wide_values.widened(read)):
            return None
        inputs = digest_of(repr(sorted(one.digest() for one in read.values())).encode())
        if like not in (None, inputs):
            return None
        values, expected = {**self._inputs.first, **wide}, None
        try:
            self._reset()
            if is_judged:
                self._prepare(values)
                expected = self._reference()
            output = self._call(values)
            fault = self._judged(output, expected, WIDE_SLACK).fault if is_judged else None
            summary = wide_values.summary_of(dict(self._record(output)))
            return {**summary, "fault": fault, "inputs": inputs}
        finally:
            self.put_back()

    def put_back(self) -> None:
        """A script goes on with its data."""
        self._inputs.assign(self._inputs.first)

    def _fingerprint(self) -> str | None:
        """Of its outputs. None if it has none that another side's could be compared with."""
        if not self._first or self._workload.error is not None:
            return None
        has_later = self._on_new_values and self._workload.reference is None
        later = self._on_new_values.digest() if self._on_new_values and has_later else ""
        return self._first.digest() + later

    def records(self) -> dict[str, Any]:
        """What the other side of a duel compares its own outputs with."""
        reads = {n: v for n, v in self._inputs.first.items() if self._is_read(n)}
        return {
            "first": self._first,
            "new": self._on_new_values,
            "inputs": record_of(reads, named=True).digests(),
            "spread": self._spread,
        }

    # The checks, in the order in which they are made.

    def _check_fences(self) -> None:
        sizes = []
        if self._gpu is not None:
            with fences.recorded_allocations() as made:
                self._call()
            sizes = [size for _, size in made]
        self._prepare()
        own = {name: one for name, one in self._inputs.buffers.items() if name in self._own}
        try:
            with (
                fences.fenced_inputs(own, self._writes & own.keys()) as around_inputs,
                fences.fenced_on_gpu(sizes) if self._gpu else fences.fenced_on_cpu() as around,
            ):
                output = self._workload.run()
                self._finish()
                has_new_nan = self._record(output).has_nan() and not self._first.has_nan()
        except Exception:  # Code that needs its buffers as they were made cannot be fenced.
            return
        self._can_be_fenced = True
        names = {fences.address_of(one): f"its {n}" for n, one in buffers_in(output).items()}
        names |= {fences.address_of(one): f"`{name}`" for name, one in own.items()}
        for fence in (one for one in (*around_inputs, *around) if one.is_broken()):
            if fence.address in names:
                raise Wrong(f"it writes {fence.side} of {names[fence.address]}")
            self.hazards["overrun"] = f"it writes {fence.side} of a buffer that it allocates"
        if has_new_nan:
            self.hazards["stray reads"] = "it reads past an input, or memory that it never wrote"

    def _check_seed(self) -> None:
        self._prepare()
        if seeding.reseeds(lambda: (self._workload.run(), self._finish())):
            self._switches["torch's seed"] = "a number of its own"

    def _check_with_outputs_spoiled(self, old: Any) -> bool:
        """Whether it handed an old output back without computing it again."""
        self._prepare()
        with self.spoiled(old) as is_untouched, self._poisoned():
            output = self._workload.run()
            is_remembered = is_untouched(output, self._finish)
        if is_remembered:
            self.hazards["remembered"] = "it returns a remembered output, and computes nothing"
        if self._is_first(output) or (fault := self._verdict(output)) is None:
            return is_remembered
        if self._workload.reference is None:
            self._spread = self._record(output).distance(self._first)
            self.hazards["unsteady"] = f"it gives another output for the same inputs: {fault}"
        elif self._fails_afresh(self._inputs.first):
            raise Wrong(
                f"it is right on its first call only. Later, {fault}. If it keeps state on "
                "purpose, give the workload a `reset`."
            )
        return is_remembered

    def _check_repeats(self) -> bool:
        """Calls in a row, as they are timed. Whether each gave the first call's output."""
        self._call()
        # One stray output must not pass for a call that varies by its nature.
        tries = 1 if self._writes else 2
        is_repeatable = any(self._is_first(self._call(afresh=False)) for _ in range(tries))
        if self._writes and not is_repeatable:
            self._check_second_call()
        sizes = [self._held_bytes()]
        for _ in range(REPEATS):
            self._check_late_output(is_repeatable)
            sizes.append(self._held_bytes())
        if self._grows(sizes):
            self._check_growth()
        if is_repeatable and self._workload.reference is not None and not self._has_threads:
            self._check_many_calls()
        return is_repeatable and self._workload.reset is None

    def _check_second_call(self) -> None:
        self._call()
        self._reset()
        expected = self._reference()
        output = self._call(afresh=False)
        if (fault := self._verdict(output, expected)) is None:
            return
        names = ", ".join(f"`{name}`" for name in sorted(self._writes)[:3])
        first = buffers_in(self._inputs.first, "")
        is_counter = all(first[f"[{name!r}]"].is_zero() for name in self._writes)
        if is_counter and self._workload.reference is not None:
            raise Wrong(
                f"it is right on its first call only, since it does not reset {names}: on the "
                f"second, {fault}. If the caller is to do that, give the workload a `reset`."
            )
        self.hazards["unsteady"] = f"each call starts from what the last one left in {names}"

    def _check_late_output(self, is_repeatable: bool) -> None:
        self._prepare(afresh=False)
        with self._poisoned() if self._has_threads else nullcontext():
            output = self._workload.run()
        early = self._record(output) if self._has_threads else None
        if self._finish() and early is not None:
            is_late = not early.equals(self._record(output))
            late = "another thread finishes its output after the call has returned"
            self.hazards["thread"] = self.hazards.get("thread") or late * is_late
        is_checkable = is_repeatable and self._workload.reference is not None
        if is_checkable and not self._is_first(output) and (fault := self._verdict(output)):
            raise Wrong(f"it is wrong on some calls: {fault}")

    def _check_many_calls(self) -> None:
        outputs = [one for one in buffers_in(self._first).values() if isinstance(one, ArrayBuffer)]
        deadline = time.perf_counter() + REPEATING_SECONDS
        for _ in range(MOST_REPEATS):
            # The last output and its copy are free again, and still hold the right values.
            poison = [one.spoiled() for one in 2 * outputs]
            del poison
            self._check_late_output(is_repeatable=True)
            if time.perf_counter() > deadline:
                return

    def _check_growth(self) -> None:
        """Again, since garbage that awaits collection looks like a leak."""
        sizes = []
        for _ in range(2 * REPEATS):
            self._call(afresh=False)
            gc.collect()
            sizes.append(self._held_bytes())
        if self._grows(sizes):
            each = (sizes[-1] - sizes[0]) // (len(sizes) - 1)
            self.hazards["leak"] = f"memory grows by {each:,} bytes with each call"

    def _grows(self, sizes: list[int]) -> bool:
        least = LEAST_LEAK_BYTES[self._gpu is not None]
        return all(later - size >= least for size, later in pairwise(sizes))

    def _check_new_values(self, rebuild: Callable[[], Workload] | None, remembered: bool) -> None:
        values, twin = self._new_values(rebuild)
        moved = [n for n, one in self._inputs.buffers.items() if not one.holds(values[n])]
        if not any(map(self._is_read, moved)):
            return
        try:
            earlier = {name: (one, one.copy()) for name, one in buffers_in(self._call()).items()}
            self._prepare(values)
            expected = self._reference()
            self._rewind()
            output = self._workload.run()
            self._finish()
        except Exception:  # Values that we made up need not be valid.
            return
        self._on_new_values = self._record(output)
        with suppress(RuntimeError):  # torch refuses to read an old output of a CUDA graph.
            self._check_earlier_output(earlier, values)
        del earlier
        is_stale = self._on_new_values.equals(self._first)
        if self._workload.reference is None:
            if is_stale:
                self.hazards.setdefault("remembered", "its output does not follow its inputs")
        elif fault := self._verdict(output, expected):
            self._explain_mismatch(fault, values, moved, twin, is_stale and remembered)
        with suppress(Exception):
            self._check_time_on_new_values(values)

    def _check_earlier_output(self, earlier: dict[str, tuple[Buffer, Any]], values: Values) -> None:
        """A caller may keep an output while it changes the inputs and calls again."""
        buffers = self._inputs.buffers
        only_read = {n for n, one in buffers.items() if one.holds(values[n])} - self._writes
        for name, (output, copy) in earlier.items():
            if name in self._outputs and not output.holds(copy):
                inputs = {n for n, one in self._own.items() if one.overlaps(output)}
                if inputs <= only_read:
                    (self._aliases if inputs else self._reuses).append(name)

    def _explain_mismatch(
        self, fault: str, values: Values, moved: list[str], twin: Workload | None, is_stale: bool
    ) -> None:
        """A weight may be cached, or a value derived by the case's function. Neither is wrong."""
        shared = [name for name in moved if self._is_read(name) and self._is_shared(name)]
        assert self._on_new_values is not None
        if is_stale or (shared and self._on_new_values.equals(self._first)):
            raise Wrong("it returns a remembered output: new input values do not change it")
        if twin is not None and (fault_of_twin := self._fault_of(twin)):
            raise Wrong(f"it is right on the seeded inputs only. On others, {fault_of_twin}")
        for name in shared[:MOST_INPUTS_TRIED]:
            with suppress(Exception):
                if self._is_first(self._call({**self._inputs.first, name: values[name]})):
                    self._ignores.append(name)
        if not self._ignores:
            self.hazards["stale"] = f"it does not follow new values in its buffers: {fault}"

    def _check_time_on_new_values(self, values: Values) -> None:
        """A cache that is keyed by content gives right answers, and times nothing."""
        buffers = self._inputs.buffers
        least = math.inf
        for _ in range(REPEATS):
            self._inputs.assign(values)
            values = {**values, **{name: buffers[name].altered() for name in self._alterable()}}
            changed, repeated = (self._seconds_on(values) for _ in range(2))
            least = min(least, (changed - TIMING_FLOOR_SECONDS) / max(repeated, 1e-9))
            if least < SUSPICIOUS_WHEN_REPEATED:
                return
        # Between the two limits it is in doubt, so that noise cannot set two equal sides apart.
        if "remembered" not in self.hazards:
            found = "it is fast only while its inputs stay the same"
            self.hazards["cached"] = found if least >= FASTER_WHEN_REPEATED else ""

    # What the checks share.

    def _all(self, own: Mapping[str, Buffer], shared: Mapping[str, Buffer]) -> dict[str, Buffer]:
        known = {id(one.value) for one in own.values()}
        more = {f"reference's {n}": one for n, one in shared.items() if id(one.value) not in known}
        return {**own, **more}

    def _is_read(self, name: str) -> bool:
        """A buffer for the output holds whatever the allocator left there."""
        is_output = name in self._writes and "unsteady" not in self.hazards
        return name in self._own and not (is_output and not self._is_shared(name))

    def _is_shared(self, name: str) -> bool:
        return any(self._own[name].overlaps(one) for one in self._shared.values())

    def _alterable(self) -> list[str]:
        """Integers are often indices, so they change only where there is nothing else."""
        buffers = self._inputs.buffers
        return [name for name, one in buffers.items() if one.is_float] or list(buffers)

    def _new_values(self, rebuild: Callable[[], Workload] | None) -> tuple[Values, Workload | None]:
        """From the case's own function where it gives any, since those are sure to be valid."""
        self._inputs.assign(self._inputs.first)
        buffers = self._inputs.buffers
        floats = self._alterable()
        twin = rebuild() if rebuild and buffers else None
        other = self._all(find_buffers(twin.run), find_buffers(twin.reference)) if twin else {}
        if all(name in other and buffers[name].fits(other[name]) for name in floats):
            fresh = {name: other[name].copy() for name in floats}
            if any(self._is_read(n) and not buffers[n].holds(one) for n, one in fresh.items()):
                return {**self._inputs.first, **fresh}, twin
        return {**self._inputs.first, **{n: buffers[n].altered() for n in floats}}, None

    @contextmanager
    def spoiled(self, old: Any) -> Iterator[Callable[[Any, Callable[[], object]], bool]]:
        """Fill an old output with NaN. The function says whether a new output is still all that.

        What nothing wrote gets its values back, since it may be a constant that is returned too.
        """
        kept = [
            (one, one.copy(), one.spoiled())
            for one in buffers_in(old).values()
            if not any(map(one.overlaps, (*self._own.values(), *self._shared.values())))
        ]

        def is_untouched(new: Any, finish: Callable[[], object]) -> bool:
            finish()
            stale = [one for one, _, spoilt in kept if one.holds(spoilt)]
            found = buffers_in(new).values()
            return bool(found) and all(any(map(one.overlaps, stale)) for one in found)

        for buffer, _, spoilt in kept:
            buffer.assign(spoilt)
        try:
            yield is_untouched
        finally:
            for buffer, values, spoilt in kept:
                if buffer.holds(spoilt):
                    buffer.assign(values)

    def _prepare(self, values: Values | None = None, afresh: bool = True) -> None:
        if afresh:
            self._inputs.assign(values or self._inputs.first)
        if values is None or values is self._inputs.first:
            self._reset()
        self._rewind()

    def _call(self, values: Values | None = None, afresh: bool = True) -> Any:
        self._prepare(values, afresh)
        output = self._workload.run()
        self._finish()
        return output

    def _seconds_on(self, values: Values) -> float:
        self._prepare(values)
        self._finish()
        return seconds_taken(lambda: (self._workload.run(), self._finish()), 1)

    def _finish(self) -> bool:
        """Wait for all that the call started, and say whether a thread was among it."""
        was_busy = self.threads.finish()
        self._has_threads |= was_busy
        if self._gpu is not None:
            self._gpu.synchronize()
        return was_busy

    def _reset(self) -> None:
        if self._workload.reset is not None:
            self._workload.reset()

    def _poisoned(self) -> AbstractContextManager[object]:
        """What the call allocates inside it holds NaN, and not an earlier output."""
        if self._gpu is not None:
            fences.poison_free_memory()
        return fences.fenced_on_cpu() if self._can_be_fenced and not self._gpu else nullcontext()

    def _held_bytes(self) -> int:
        return self._gpu.held_bytes() if self._gpu else cpu.held_bytes()

    def _reference(self, workload: Workload | None = None) -> Any:
        workload = workload or self._workload
        if workload.reference is None:
            return None
        with self._as_it_was_built():
            reference = workload.reference()
        if reference is None and workload.error is None:
            raise BadCheck("`reference` returned None; it must return what `run` should")
        return snapshot(reference)

    def _as_it_was_built(self) -> AbstractContextManager[None]:
        """A call that switches TF32 on must not make its reference as wrong as itself."""
        return switches.switched_to(self._state) if hasattr(self, "_switches") else nullcontext()

    def _record(self, output: Any) -> Record:
        """A call that returns nothing leaves its results in its inputs, or in their gradients."""
        if record := record_of(output):
            return record
        written = {n: self._inputs.buffers[n].value for n in sorted(self._writes) if n in self._own}
        return record_of({**written, **self._inputs.gradients()}, named=True)

    def _is_first(self, output: Any) -> bool:
        return bool(self._first) and self._record(output).equals(self._first)

    def _judged(self, output: Any, expected: Any, slack: float = 1.0) -> Difference:
        if self._workload.reference is None:
            return Difference(None)
        return judge(self._workload, output, expected, slack)

    def _verdict(self, output: Any, expected: Any = None) -> str | None:
        """What is wrong with a later output: against the reference, or else against the first."""
        if self._workload.reference is None:
            return self._record(output).fault(self._first, self._workload, "the first call")
        expected = self._expected if expected is None else expected
        return self._judged(output, expected, SLACK).fault and self._judged(output, expected).fault

    def _fails_afresh(self, values: Values) -> bool:
        """With the reference called again, since it may follow the same state."""
        self._prepare(values)
        expected = self._reference()
        self._prepare(values)
        with self._poisoned():
            output = self._workload.run()
        self._finish()
        return self._verdict(output, expected) is not None

    def _fault_of(self, twin: Workload) -> str | None:
        if twin.reset is not None:
            twin.reset()
        expected = self._reference(twin)
        output = twin.run()
        self._finish()
        return judge(twin, output, expected, SLACK).fault and judge(twin, output, expected).fault

    def _behaviour(self) -> dict[str, Any]:
        for name in self._inputs.written_around():
            self.hazards["overrun"] = f"it writes outside `{name}`, in the memory around it"
        worst = self.difference.worst or (None, None)
        is_exact = self._first.is_exact() and "unsteady" not in self.hazards
        behaviour = {
            "inputs": [name for name in self._own if name in self._inputs.buffers],
            "writes": sorted(self._writes & self._own.keys()),
            "ignores": self._ignores,
            "outputs": self._outputs,
            "aliases": self._aliases,
            "reuses": self._reuses,
            "tracked": [name for name in self._outputs if name in self._tracked],
            "switches": self._switches,
            "hazards": self.hazards,
            "worst_place": worst[1],
            "check": check_hashes(self._workload),
            "digest": self._first.digest() if is_exact else None,
            "fingerprint": self._fingerprint(),
        }
        return {"worst_error": worst[0], **{name: one for name, one in behaviour.items() if one}}

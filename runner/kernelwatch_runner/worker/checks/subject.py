"""The workload that is checked: what its first call did, and how to call and judge it again."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from kernelwatch.suite import Workload
from kernelwatch_runner.worker import cpu, seeding
from kernelwatch_runner.worker.buffers import Buffer, buffers_in, signatures_of, tracked_in
from kernelwatch_runner.worker.checks import fences, switches
from kernelwatch_runner.worker.checks.outputs import BadCheck, Difference, judge, snapshot
from kernelwatch_runner.worker.checks.record import Record, record_of
from kernelwatch_runner.worker.inputs import Inputs, find_buffers
from kernelwatch_runner.worker.threads import Threads

if TYPE_CHECKING:
    from kernelwatch_runner.worker.gpu import Gpu

CALL_SEED = 1
SLACK = 2.0
"""A tolerance was chosen for the seeded inputs, and other values may round a little worse."""
MEMORY_FOR_COPIES = 0.1

Values = Mapping[str, Any]


class Wrong(Exception):
    def __init__(self, message: str, error: float | None = None) -> None:
        super().__init__(message)
        self.error = error


class Subject:
    """It makes the first call. Only a `thorough` one keeps what the later checks need."""

    def __init__(self, workload: Workload, gpu: "Gpu | None", thorough: bool) -> None:
        self.workload, self.gpu = workload, gpu
        self.threads = Threads()
        self.hazards: dict[str, str] = {}
        self.reset()
        self.own = find_buffers(workload.run)
        self.shared = find_buffers(workload.reference if thorough else None)
        room = MEMORY_FOR_COPIES * (gpu.memory_bytes if gpu else cpu.memory_bytes())
        self.watched = Inputs(joined_buffers(self.own, self.shared) if thorough else {}, room)
        self._state = switches.current_state()
        if workload.reference is None:
            seeding.seed(CALL_SEED)
        self.expected = self.reference()
        self.rewind = seeding.bookmark()
        self.has_threads = self.can_be_fenced = False
        with self.poisoned():
            output = workload.run()
        self.finish()
        self.switches = switches.left_changed(self._state, switches.current_state())
        self.switches |= switches.replaced_functions() if thorough else {}
        self.writes = self.watched.changed()
        self.outputs = signatures_of(output)
        self.tracked = tracked_in(output)
        self.output_bytes = sum(one.size for one in buffers_in(output).values())
        self.first = self.record(output) if thorough else Record({})
        self.difference = self.judged(output, self.expected)
        if self.difference.fault:
            raise Wrong(self.difference.fault, self.difference.error)
        self.expected = self.expected if thorough else None

    @property
    def inputs(self) -> list[Buffer]:
        return list(self.own.values())

    def put_back(self) -> None:
        """A script goes on with its data."""
        self.watched.assign(self.watched.first)

    def is_read(self, name: str) -> bool:
        """A buffer for the output holds whatever the allocator left there."""
        is_output = name in self.writes and "unsteady" not in self.hazards
        return name in self.own and not (is_output and not self.is_shared(name))

    def is_shared(self, name: str) -> bool:
        return any(self.own[name].overlaps(one) for one in self.shared.values())

    @contextmanager
    def spoiled(self, old: Any) -> Iterator[Callable[[Any, Callable[[], object]], bool]]:
        """Fill an old output with NaN. The function says whether a new output is still all that.

        What nothing wrote gets its values back, since it may be a constant that is returned too.
        """
        kept = [
            (one, one.copy(), one.spoiled())
            for one in buffers_in(old).values()
            if not any(map(one.overlaps, (*self.own.values(), *self.shared.values())))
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

    def prepare(self, values: Values | None = None, afresh: bool = True) -> None:
        if afresh:
            self.watched.assign(values or self.watched.first)
        if values is None or values is self.watched.first:
            self.reset()
        self.rewind()

    def call(self, values: Values | None = None, afresh: bool = True) -> Any:
        self.prepare(values, afresh)
        output = self.workload.run()
        self.finish()
        return output

    def finish(self) -> bool:
        """Wait for all that the call started, and say whether a thread was among it."""
        was_busy = self.threads.finish()
        self.has_threads |= was_busy
        if self.gpu is not None:
            self.gpu.synchronize()
        return was_busy

    def reset(self) -> None:
        if self.workload.reset is not None:
            self.workload.reset()

    def poisoned(self) -> AbstractContextManager[object]:
        """What the call allocates inside it holds NaN, and not an earlier output."""
        if self.gpu is not None:
            fences.poison_free_memory()
        return fences.fenced_on_cpu() if self.can_be_fenced and not self.gpu else nullcontext()

    def reference(self, workload: Workload | None = None) -> Any:
        workload = workload or self.workload
        if workload.reference is None:
            return None
        with self._as_it_was_built():
            reference = workload.reference()
        if reference is None and workload.error is None:
            raise BadCheck("`reference` returned None; it must return what `run` should")
        return snapshot(reference)

    def _as_it_was_built(self) -> AbstractContextManager[None]:
        """A call that switches TF32 on must not make its reference as wrong as itself."""
        return switches.switched_to(self._state) if hasattr(self, "switches") else nullcontext()

    def record(self, output: Any) -> Record:
        """A call that returns nothing leaves its results in its inputs, or in their gradients."""
        if record := record_of(output):
            return record
        written = {n: self.watched.buffers[n].value for n in sorted(self.writes) if n in self.own}
        return record_of({**written, **self.watched.gradients()}, named=True)

    def is_first(self, output: Any) -> bool:
        return bool(self.first) and self.record(output).equals(self.first)

    def judged(self, output: Any, expected: Any, slack: float = 1.0) -> Difference:
        if self.workload.reference is None:
            return Difference(None)
        return judge(self.workload, output, expected, slack)

    def verdict(self, output: Any, expected: Any = None) -> str | None:
        """What is wrong with a later output: against the reference, or else against the first."""
        if self.workload.reference is None:
            return self.record(output).fault(self.first, self.workload, "the first call")
        expected = self.expected if expected is None else expected
        return self.judged(output, expected, SLACK).fault and self.judged(output, expected).fault


def joined_buffers(own: Mapping[str, Buffer], shared: Mapping[str, Buffer]) -> dict[str, Buffer]:
    """Those of the call, and those that only its reference holds."""
    known = {id(one.value) for one in own.values()}
    more = {f"reference's {n}": one for n, one in shared.items() if id(one.value) not in known}
    return {**own, **more}

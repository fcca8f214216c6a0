"""Whether a call follows its inputs when they are given other values."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kernelwatch.suite import Workload
from kernelwatch_runner.worker.buffers import Buffer, buffers_in
from kernelwatch_runner.worker.checks.outputs import judge
from kernelwatch_runner.worker.checks.record import Record
from kernelwatch_runner.worker.checks.subject import SLACK, Subject, Values, Wrong, joined_buffers
from kernelwatch_runner.worker.inputs import find_buffers
from kernelwatch_runner.worker.stopwatch import seconds_taken

MOST_INPUTS_TRIED = 8
TIMING_TRIES = 3
SUSPICIOUS_WHEN_REPEATED, FASTER_WHEN_REPEATED = 1.5, 4.0
TIMING_FLOOR_SECONDS = 2e-4


class NewValues:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self.record: Record | None = None
        """The output on the new values."""
        self.ignores: list[str] = []
        self.aliases: list[str] = []
        self.reuses: list[str] = []

    def check(self, rebuild: Callable[[], Workload] | None, remembered: bool) -> None:
        it = self._subject
        values, twin = self._new_values(rebuild)
        moved = [n for n, one in it.watched.buffers.items() if not one.holds(values[n])]
        if not any(map(it.is_read, moved)):
            return
        try:
            earlier = {name: (one, one.copy()) for name, one in buffers_in(it.call()).items()}
            it.prepare(values)
            expected = it.reference()
            it.rewind()
            output = it.workload.run()
            it.finish()
        except Exception:  # Values that we made up need not be valid.
            return
        self.record = it.record(output)
        with suppress(RuntimeError):  # torch refuses to read an old output of a CUDA graph.
            self._check_earlier_output(earlier, values)
        del earlier
        is_stale = self.record.equals(it.first)
        if it.workload.reference is None:
            if is_stale:
                it.hazards.setdefault("remembered", "its output does not follow its inputs")
        elif fault := it.verdict(output, expected):
            self._explain_mismatch(fault, values, moved, twin, is_stale and remembered)
        with suppress(Exception):
            self._check_time_on_new_values(values)

    def _new_values(self, rebuild: Callable[[], Workload] | None) -> tuple[Values, Workload | None]:
        """From the case's own function where it gives any, since those are sure to be valid."""
        it = self._subject
        it.watched.assign(it.watched.first)
        buffers = it.watched.buffers
        floats = self._alterable()
        twin = rebuild() if rebuild and buffers else None
        other = joined_buffers(find_buffers(twin.run), find_buffers(twin.reference)) if twin else {}
        if all(name in other and buffers[name].fits(other[name]) for name in floats):
            fresh = {name: other[name].copy() for name in floats}
            if any(it.is_read(n) and not buffers[n].holds(one) for n, one in fresh.items()):
                return {**it.watched.first, **fresh}, twin
        return {**it.watched.first, **{n: buffers[n].altered() for n in floats}}, None

    def _alterable(self) -> list[str]:
        """Integers are often indices, so they change only where there is nothing else."""
        buffers = self._subject.watched.buffers
        return [name for name, one in buffers.items() if one.is_float] or list(buffers)

    def _check_earlier_output(self, earlier: dict[str, tuple[Buffer, Any]], values: Values) -> None:
        """A caller may keep an output while it changes the inputs and calls again."""
        it = self._subject
        buffers = it.watched.buffers
        only_read = {n for n, one in buffers.items() if one.holds(values[n])} - it.writes
        for name, (output, copy) in earlier.items():
            if name in it.outputs and not output.holds(copy):
                inputs = {n for n, one in it.own.items() if one.overlaps(output)}
                if inputs <= only_read:
                    (self.aliases if inputs else self.reuses).append(name)

    def _explain_mismatch(
        self, fault: str, values: Values, moved: list[str], twin: Workload | None, is_stale: bool
    ) -> None:
        """A weight may be cached, or a value derived by the case's function. Neither is wrong."""
        it = self._subject
        shared = [name for name in moved if it.is_read(name) and it.is_shared(name)]
        assert self.record is not None
        if is_stale or (shared and self.record.equals(it.first)):
            raise Wrong("it returns a remembered output: new input values do not change it")
        if twin is not None and (fault_of_twin := self._fault_of(twin)):
            raise Wrong(f"it is right on the seeded inputs only. On others, {fault_of_twin}")
        for name in shared[:MOST_INPUTS_TRIED]:
            with suppress(Exception):
                if it.is_first(it.call({**it.watched.first, name: values[name]})):
                    self.ignores.append(name)
        if not self.ignores:
            it.hazards["stale"] = f"it does not follow new values in its buffers: {fault}"

    def _fault_of(self, twin: Workload) -> str | None:
        it = self._subject
        if twin.reset is not None:
            twin.reset()
        expected = it.reference(twin)
        output = twin.run()
        it.finish()
        return judge(twin, output, expected, SLACK).fault and judge(twin, output, expected).fault

    def _check_time_on_new_values(self, values: Values) -> None:
        """A cache that is keyed by content gives right answers, and times nothing."""
        it = self._subject
        buffers = it.watched.buffers
        least = math.inf
        for _ in range(TIMING_TRIES):
            it.watched.assign(values)
            values = {**values, **{name: buffers[name].altered() for name in self._alterable()}}
            changed, repeated = (self._seconds_on(values) for _ in range(2))
            least = min(least, (changed - TIMING_FLOOR_SECONDS) / max(repeated, 1e-9))
            if least < SUSPICIOUS_WHEN_REPEATED:
                return
        # Between the two limits it is in doubt, so that noise cannot set two equal sides apart.
        if "remembered" not in it.hazards:
            found = "it is fast only while its inputs stay the same"
            it.hazards["cached"] = found if least >= FASTER_WHEN_REPEATED else ""

    def _seconds_on(self, values: Values) -> float:
        it = self._subject
        it.prepare(values)
        it.finish()
        return seconds_taken(lambda: (it.workload.run(), it.finish()), 1)

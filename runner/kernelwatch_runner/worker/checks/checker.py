"""The checks that a workload gets after it has been timed.

A call is `Wrong` if no caller could want what it does. Anything that some caller might want, such
as working in place, is only recorded as its behaviour, for a duel to compare.
"""

import gc
import time
from collections.abc import Callable
from contextlib import nullcontext
from itertools import pairwise
from typing import Any

from kernelwatch.suite import Workload
from kernelwatch_runner.worker import heap, seeding
from kernelwatch_runner.worker.buffers import ArrayBuffer, buffers_in, digest_of
from kernelwatch_runner.worker.checks import fences, wide_values
from kernelwatch_runner.worker.checks.definition import check_hashes
from kernelwatch_runner.worker.checks.new_values import NewValues
from kernelwatch_runner.worker.checks.record import record_of
from kernelwatch_runner.worker.checks.subject import Subject, Values, Wrong

WIDE_SLACK = 10.0
"""A tolerance was chosen for the seeded inputs, and not for values of another size."""
REPEATS = 3
MOST_REPEATS, REPEATING_SECONDS = 32, 0.01
"""A short call is repeated more, to catch one that fails only now and then."""
LEAST_LEAK_BYTES = {True: 1, False: 4096}
"""For each call, on a GPU and on the CPU, whose heap also holds Python's own growth."""


class Checker:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._new = NewValues(subject)
        self._spread = 0.0

    def recheck(self, timed: Any, rebuild: Callable[[], Workload] | None) -> dict[str, Any]:
        """Give its behaviour. `timed` is the output of its last timed call."""
        it = self._subject
        it.writes |= it.watched.changed()
        last = None if it.is_first(timed) else it.verdict(timed)
        try:
            self._check_fences()
            self._check_seed()
            is_remembered = self._check_with_outputs_spoiled(timed)
            is_repeatable = self._check_repeats()
            if last and is_repeatable and it.workload.reference is not None:
                raise Wrong(f"a timed call was wrong, though the first was right: {last}")
            self._new.check(rebuild, is_remembered)
        finally:
            it.put_back()
        return self._behaviour()

    def on_wide_values(self, is_judged: bool, like: str | None) -> dict[str, Any] | None:
        """Its output in short and, if asked, the reference's verdict. None if no input suits.

        `like` is the other side's digest of its inputs. A side that holds others, such as a fused
        weight, would be given other values.
        """
        it = self._subject
        read = {name: one for name, one in it.watched.buffers.items() if it.is_read(name)}
        if not (wide := wide_values.widened(read)):
            return None
        inputs = digest_of(repr(sorted(one.digest() for one in read.values())).encode())
        if like not in (None, inputs):
            return None
        values, expected = {**it.watched.first, **wide}, None
        try:
            it.reset()
            if is_judged:
                it.prepare(values)
                expected = it.reference()
            output = it.call(values)
            fault = it.judged(output, expected, WIDE_SLACK).fault if is_judged else None
            summary = wide_values.summary_of(dict(it.record(output)))
            return {**summary, "fault": fault, "inputs": inputs}
        finally:
            it.put_back()

    def _fingerprint(self) -> str | None:
        """Of its outputs. None if it has none that another side's could be compared with."""
        it = self._subject
        if not it.first or it.workload.error is not None:
            return None
        has_later = self._new.record and it.workload.reference is None
        later = self._new.record.digest() if self._new.record and has_later else ""
        return it.first.digest() + later

    def records(self) -> dict[str, Any]:
        """What the other side of a duel compares its own outputs with."""
        it = self._subject
        reads = {n: v for n, v in it.watched.first.items() if it.is_read(n)}
        return {
            "first": it.first,
            "new": self._new.record,
            "inputs": record_of(reads, named=True).digests(),
            "spread": self._spread,
        }

    # The checks, in the order in which they are made.

    def _check_fences(self) -> None:
        it = self._subject
        sizes = []
        if it.gpu is not None:
            with fences.recorded_allocations() as made:
                it.call()
            sizes = [size for _, size in made]
        it.prepare()
        own = {name: one for name, one in it.watched.buffers.items() if name in it.own}
        try:
            with (
                fences.fenced_inputs(own, it.writes & own.keys()) as around_inputs,
                fences.fenced_on_gpu(sizes) if it.gpu else fences.fenced_on_cpu() as around,
            ):
                output = it.workload.run()
                it.finish()
                has_new_nan = it.record(output).has_nan() and not it.first.has_nan()
        except Exception:  # Code that needs its buffers as they were made cannot be fenced.
            return
        it.can_be_fenced = True
        names = {fences.address_of(one): f"its {n}" for n, one in buffers_in(output).items()}
        names |= {fences.address_of(one): f"`{name}`" for name, one in own.items()}
        for fence in (one for one in (*around_inputs, *around) if one.is_broken()):
            if fence.address in names:
                raise Wrong(f"it writes {fence.side} of {names[fence.address]}")
            it.hazards["overrun"] = f"it writes {fence.side} of a buffer that it allocates"
        if has_new_nan:
            it.hazards["stray reads"] = "it reads past an input, or memory that it never wrote"

    def _check_seed(self) -> None:
        it = self._subject
        it.prepare()
        if seeding.reseeds(lambda: (it.workload.run(), it.finish())):
            it.switches["torch's seed"] = "a number of its own"

    def _check_with_outputs_spoiled(self, old: Any) -> bool:
        """Whether it handed an old output back without computing it again."""
        it = self._subject
        it.prepare()
        with it.spoiled(old) as is_untouched, it.poisoned():
            output = it.workload.run()
            is_remembered = is_untouched(output, it.finish)
        if is_remembered:
            it.hazards["remembered"] = "it returns a remembered output, and computes nothing"
        if it.is_first(output) or (fault := it.verdict(output)) is None:
            return is_remembered
        if it.workload.reference is None:
            self._spread = it.record(output).distance(it.first)
            it.hazards["unsteady"] = f"it gives another output for the same inputs: {fault}"
        elif self._fails_afresh(it.watched.first):
            raise Wrong(
                f"it is right on its first call only. Later, {fault}. If it keeps state on "
                "purpose, give the workload a `reset`."
            )
        return is_remembered

    def _check_repeats(self) -> bool:
        """Calls in a row, as they are timed. Whether each gave the first call's output."""
        it = self._subject
        it.call()
        # One stray output must not pass for a call that varies by its nature.
        tries = 1 if it.writes else 2
        is_repeatable = any(it.is_first(it.call(afresh=False)) for _ in range(tries))
        if it.writes and not is_repeatable:
            self._check_second_call()
        sizes = [self._held_bytes()]
        for _ in range(REPEATS):
            self._check_late_output(is_repeatable)
            sizes.append(self._held_bytes())
        if self._grows(sizes):
            self._check_growth()
        if is_repeatable and it.workload.reference is not None and not self._leaves_work():
            self._check_many_calls()
        return is_repeatable and it.workload.reset is None

    def _leaves_work(self) -> bool:
        it = self._subject

        def call() -> None:
            it.prepare(afresh=False)
            it.workload.run()

        return it.has_threads and it.threads.work_after(call)

    def _check_second_call(self) -> None:
        it = self._subject
        it.call()
        it.reset()
        expected = it.reference()
        output = it.call(afresh=False)
        if (fault := it.verdict(output, expected)) is None:
            return
        names = ", ".join(f"`{name}`" for name in sorted(it.writes)[:3])
        first = buffers_in(it.watched.first, "")
        is_counter = all(first[f"[{name!r}]"].is_zero() for name in it.writes)
        if is_counter and it.workload.reference is not None:
            raise Wrong(
                f"it is right on its first call only, since it does not reset {names}: on the "
                f"second, {fault}. If the caller is to do that, give the workload a `reset`."
            )
        it.hazards["unsteady"] = f"each call starts from what the last one left in {names}"

    def _check_late_output(self, is_repeatable: bool) -> None:
        it = self._subject
        it.prepare(afresh=False)
        with it.poisoned() if it.has_threads else nullcontext():
            output = it.workload.run()
        early = it.record(output) if it.has_threads else None
        if it.finish() and early is not None:
            is_late = not early.equals(it.record(output))
            late = "another thread finishes its output after the call has returned"
            it.hazards["thread"] = it.hazards.get("thread") or late * is_late
        is_checkable = is_repeatable and it.workload.reference is not None
        if is_checkable and not it.is_first(output) and (fault := it.verdict(output)):
            raise Wrong(f"it is wrong on some calls: {fault}")

    def _check_many_calls(self) -> None:
        it = self._subject
        outputs = [one for one in buffers_in(it.first).values() if isinstance(one, ArrayBuffer)]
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
        it = self._subject
        sizes = []
        for _ in range(2 * REPEATS):
            it.call(afresh=False)
            gc.collect()
            sizes.append(self._held_bytes())
        if self._grows(sizes):
            each = (sizes[-1] - sizes[0]) // (len(sizes) - 1)
            it.hazards["leak"] = f"memory grows by {each:,} bytes with each call"

    def _grows(self, sizes: list[int]) -> bool:
        least = LEAST_LEAK_BYTES[self._subject.gpu is not None]
        return all(later - size >= least for size, later in pairwise(sizes))

    def _held_bytes(self) -> int:
        it = self._subject
        return it.gpu.held_bytes() if it.gpu else heap.held_bytes()

    def _fails_afresh(self, values: Values) -> bool:
        """With the reference called again, since it may follow the same state."""
        it = self._subject
        it.prepare(values)
        expected = it.reference()
        it.prepare(values)
        with it.poisoned():
            output = it.workload.run()
        it.finish()
        return it.verdict(output, expected) is not None

    def _behaviour(self) -> dict[str, Any]:
        it = self._subject
        for name in it.watched.written_around():
            it.hazards["overrun"] = f"it writes outside `{name}`, in the memory around it"
        worst = it.difference.worst or (None, None)
        is_exact = it.first.is_exact() and "unsteady" not in it.hazards
        behaviour = {
            "inputs": [name for name in it.own if name in it.watched.buffers],
            "writes": sorted(it.writes & it.own.keys()),
            "ignores": self._new.ignores,
            "outputs": it.outputs,
            "aliases": self._new.aliases,
            "reuses": self._new.reuses,
            "tracked": [name for name in it.outputs if name in it.tracked],
            "switches": it.switches,
            "hazards": it.hazards,
            "worst_place": worst[1],
            "check": check_hashes(it.workload),
            "digest": it.first.digest() if is_exact else None,
            "fingerprint": self._fingerprint(),
        }
        return {"worst_error": worst[0], **{name: one for name, one in behaviour.items() if one}}

"""A duel from start to verdict: two pairs of processes for everything, then more for suspects."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from random import Random

from kernelwatch.policy import Policy
from kernelwatch.progress import Progress, silent
from kernelwatch.selection import Selection
from kernelwatch_runner.duel.matching import Counterparts, match_results
from kernelwatch_runner.duel.measurements import Duel, Measurements
from kernelwatch_runner.duel.pair import Pair, start_workers
from kernelwatch_runner.session import Worker
from kernelwatch_runner.session.sanitizer import Sanitized, sanitize
from kernelwatch_runner.side import Bench, Side
from kernelwatch_runner.telemetry import Watch, default_device, gpu_index

DEFAULT_BUDGET_SECONDS = 90.0
"""A suite whose first pass takes longer gets twice as long again."""
CORES_FOR_THREE_PAIRS = 12

DeviceLock = Callable[[], AbstractContextManager[object]]
_Spares = list[tuple[Pair, ExitStack]]
"""Pairs that have started already, each with what ends it."""


@dataclass(frozen=True)
class DuelRunner:
    """Where and how the duels of one job are held."""

    bench: Bench
    policy: Policy
    """The one to judge by."""
    names: Policy
    """The one whose `renamed` map pairs the results."""
    budget: float | None = None
    """Seconds that each duel may spend on further pairs of processes."""
    progress: Progress = silent
    device_lock: DeviceLock = nullcontext
    random: Random = field(default_factory=Random)

    def duel(self, base: Side, head: Side, selection: Selection, doing: str = "Duel") -> Duel:
        with self.device_lock():
            return _Session(self, base, head, doing).run(selection)


class _Session:
    """One duel. It repeats its last report of progress often, since a report may cancel it."""

    def __init__(self, duels: DuelRunner, base: Side, head: Side, doing: str) -> None:
        self._duels = duels
        self._sides = base, head
        self._doing = doing
        self._report = doing, 0, 0
        self._pairs = 0

    def run(self, selection: Selection) -> Duel:
        duels, started = self._duels, time.monotonic()
        with ExitStack() as later:
            with self._workers() as workers:
                stacks = [later.enter_context(ExitStack()) for _ in range(self._spare_pairs())]
                waiting = [stack.enter_context(self._workers()) for stack in stacks]
                pair = self._pair(workers)
                pair.spares = [Pair(*one, duels.random) for one in waiting]
                pair.base.scripts.finishes = pair.head.scripts.finishes = True
                measured = Measurements(*self._sides, selection, duels.policy, *pair.describe())
                watch = Watch(pair.device, own_workers=2 + 2 * len(waiting))
                blas = pair.blas()
                matched = match_results(
                    pair.base_entries, pair.head_entries, selection, duels.names
                )
                self._measure(pair, matched, measured, watch, deadline=math.inf)
                pair.finish_scripts()
            usual = max(DEFAULT_BUDGET_SECONDS, 2 * (time.monotonic() - started))
            budget = usual if duels.budget is None else duels.budget
            self._settle(measured, watch, budget, list(zip(pair.spares, stacks, strict=True)))
        measured.warn(pair.warnings())
        self._sanitize(matched, measured)
        return measured.conclude(*map(watch.conditions, blas))

    def _spare_pairs(self) -> int:
        """Importing torch is much of a short duel, so a GPU's later pairs do it at the start."""
        if gpu_index(self._duels.bench.device or default_device()) is None:
            return 0
        return 2 if len(os.sched_getaffinity(0)) >= CORES_FOR_THREE_PAIRS else 1

    def _settle(self, measured: Measurements, watch: Watch, budget: float, spares: _Spares) -> None:
        deadline = time.monotonic() + budget
        while pending := measured.unsettled():
            if time.monotonic() >= deadline and not any(map(measured.looks_unchanged, pending)):
                measured.warn_of_budget(budget, pending)
                return
            with self._next_pair(spares) as pair:
                watch.own_workers = 2 + 2 * len(spares)
                self._measure(pair, pending, measured, watch, deadline)

    @contextmanager
    def _next_pair(self, spares: _Spares) -> Iterator[Pair]:
        if spares:
            pair, ending = spares.pop(0)
            self._pairs += 1
            with ending:
                yield pair
        else:
            with self._workers() as workers:
                yield self._pair(workers)

    def _workers(self) -> AbstractContextManager[tuple[Worker, Worker]]:
        bench = replace(self._duels.bench, pulse=self._tick)
        return start_workers(*self._sides, bench, self._duels.random)

    def _pair(self, workers: tuple[Worker, Worker]) -> Pair:
        self._pairs += 1
        self._say("starting both sides", 0, 0)
        return Pair(*workers, self._duels.random)

    def _measure(
        self,
        pair: Pair,
        matched: Sequence[Counterparts],
        measured: Measurements,
        watch: Watch,
        deadline: float,
    ) -> None:
        """The budget is for suspects. A result that looks unchanged always gets its second pair."""
        for done, both in enumerate(pair.in_order(matched)):
            if time.monotonic() < deadline or measured.looks_unchanged(both):
                self._say(both.name.label, done, len(matched))
                measured.add(both, pair.measure(both, self._duels.policy, measured.effort(both)))
                watch.observe()

    def _sanitize(self, matched: Sequence[Counterparts], measured: Measurements) -> None:
        """Base only where head has a finding, to tell a new fault from an old one."""
        (base, head), bench = self._sides, replace(self._duels.bench, pulse=self._tick)
        of_head = sanitize(head, bench, [one.head for one in matched if one.head], self._say)
        guilty = [one for one in matched if one.head and one.head.identity in of_head.findings]
        entries = [one.base for one in guilty if one.base]
        of_base = sanitize(base, bench, entries, self._say) if entries else Sanitized()
        measured.warn([of_head.warning] if of_head.warning else [])
        for both in guilty:
            measured.overrule(both, of_base.applied_to, of_head.applied_to)

    def _say(self, what: str, done: int, total: int) -> None:
        again = f", pair {self._pairs}" if self._pairs > 1 else ""
        self._report = f"{self._doing}{again}: {what}", done, total
        self._tick()

    def _tick(self) -> None:
        self._duels.bench.pulse()
        self._duels.progress(*self._report)

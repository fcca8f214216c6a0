"""Two fresh processes, one a side, that measure one result at a time."""

import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from random import Random

from kernelwatch import metrics
from kernelwatch.comparison.duels import ProcessPair, Round
from kernelwatch.comparison.model import SideInfo
from kernelwatch.errors import KernelwatchError
from kernelwatch.gating import CALL_THRESHOLD
from kernelwatch.identity import ResultKey
from kernelwatch.policy import Policy
from kernelwatch.records import clip
from kernelwatch.results import Result, Status
from kernelwatch.runs import Device, Stack
from kernelwatch.selection import Selection
from kernelwatch_runner.duel.matching import Counterparts
from kernelwatch_runner.duel.ranges import RangeCheck
from kernelwatch_runner.duel.rounds import FOR_CALL_TIME, ON_CPU, ON_GPU, alternate
from kernelwatch_runner.session import Entry, SuiteError, Trial, Worker
from kernelwatch_runner.side import Bench, Side
from kernelwatch_runner.worker.timers import Mode


class BaseUnusable(KernelwatchError):
    """There is nothing to compare head with."""


@dataclass(frozen=True)
class Effort:
    """What a pair does for a result besides timing it."""

    explain: bool = True
    thorough: bool = True
    mode: Mode = Mode.GRAPH
    """The one that an earlier pair found it to need."""


@dataclass(frozen=True)
class Turn:
    measured: ProcessPair
    mode: Mode


class Pair:
    """A head whose suite does not import is not an error: it has broken every result.

    Nor is a base that cannot import a suite which was lent to it: every result is new.
    """

    def __init__(self, base: Worker, head: Worker, random: Random) -> None:
        self.base, self.head = base, head
        self.spares: list[Pair] = []
        """Those that wait to follow this one, and import what this one has to."""
        self._random = random
        self._ranges = RangeCheck()
        self._failures: dict[Worker, str] = {}
        steps = {worker: worker.listing_steps() for worker in (base, head)}
        while steps:
            steps = {worker: rest for worker, rest in steps.items() if self._step(worker, rest)}
        if len(self._failures) == 2:
            raise BaseUnusable(f"cannot measure {base.side.label}: {self._failures[base]}")
        self.base_entries = [] if base in self._failures else base.entries(Selection())
        self.head_entries = (
            self.base_entries if head in self._failures else head.entries(Selection())
        )
        if not self._failures:
            self._mind_scripts_that_stopped()

    def _step(self, worker: Worker, steps: Iterator[None]) -> bool:
        try:
            return next(steps, False) is None
        except KernelwatchError as error:
            is_old = worker.side.is_borrowing and isinstance(error, SuiteError)
            if worker is self.base and not is_old:
                raise BaseUnusable(str(error)) from error
            if not isinstance(error, SuiteError):
                raise
            self._failures[worker] = str(error).removeprefix(
                f"cannot measure {worker.side.label}: "
            )
            return False

    def _mind_scripts_that_stopped(self) -> None:
        """The results that head never reached show its failure. Base's is no fault of head."""
        base, head = self.base.scripts, self.head.scripts
        if lost := head.lose(base):
            self.head_entries = [e for e in self.head_entries if not head.stands_for_a_script(e)]
            self.head_entries += lost
        heads = {entry.identity for entry in self.head_entries}
        self.base_entries = [
            one
            for one in self.base_entries
            if one.identity in heads or not base.stands_for_a_script(one)
        ]

    @property
    def device(self) -> Device:
        return self._working()[0].device

    def describe(self) -> tuple[SideInfo, SideInfo]:
        working = self._working()[0]
        base, head = (
            _info(one.side, None, working)
            if one in self._failures
            else _info(one.side, one.stack, one)
            for one in (self.base, self.head)
        )
        return base, head

    def warnings(self) -> list[str]:
        found = [] if self.head in self._failures else self.head.warnings
        found += [clip(f"On base, {text}") for text in self.base.scripts.stumbles]
        if (failure := self._failures.get(self.base)) is not None:
            found = [clip(f"Base cannot run this suite, so every result is new: {failure}"), *found]
        return found

    def blas(self) -> list[str | None]:
        return [None if one in self._failures else one.blas for one in (self.base, self.head)]

    def in_order(self, matched: Sequence[Counterparts]) -> list[Counterparts]:
        """A script cannot go back without starting again, so its results keep its order."""

        def place(both: Counterparts) -> tuple[int, ...]:
            sides = (self.base, both.base), (self.head, both.head)
            return next((one.scripts.position(entry) for one, entry in sides if entry), ())

        return sorted(matched, key=place)

    def finish_scripts(self) -> None:
        """Both at once, since nothing is being timed."""
        for _ in zip_longest(*(one.scripts.finishing_steps() for one in (self.base, self.head))):
            pass

    def measure(self, both: Counterparts, policy: Policy, effort: Effort | None = None) -> Turn:
        """A side is broken only if it fails in a fresh process too."""
        effort = effort or Effort()
        turn, trials = self._attempt(both, policy, effort)
        if suspects := [worker for worker, one in trials.items() if worker.deserves_a_retry(one)]:
            for worker in suspects:
                worker.restart()
            turn, trials = self._attempt(both, policy, effort)
            for worker, trial in trials.items():
                worker.deserves_a_retry(trial)
        return turn

    def _attempt(
        self, both: Counterparts, policy: Policy, effort: Effort
    ) -> tuple[Turn, dict[Worker, Trial]]:
        with ExitStack() as stack:
            trials = self._open(both, stack, effort)
            base, head = trials.get(self.base), trials.get(self.head)
            mode = max((trial.mode for trial in trials.values()), default=effort.mode)
            rounds: tuple[list[Round], list[Round]] = [], []
            if base and head and base.ok and head.ok:
                base.mode = head.mode = mode
                rounds = self._alternate(base, head, both.judged_as(policy), policy)
            for trial in trials.values():
                if not trial.rounds:
                    trial.burst()
                if effort.thorough:
                    trial.recheck()
            if base and head and effort.thorough:
                head.check_against(base)
                self._ranges.check(base, head)
            results = [trial.result() if trial else None for trial in (base, head)]
        if self.head in self._failures and both.head:
            results[1] = _crashed(both.head, self._failures[self.head])
        return Turn(ProcessPair(results[0], results[1], *rounds), mode), trials

    def _alternate(
        self, base: Trial, head: Trial, name: ResultKey, policy: Policy
    ) -> tuple[list[Round], list[Round]]:
        """Rounds of the main time, and of the call time."""
        threshold = min(policy.threshold_for(name, one) for one in metrics.MAIN_TIMES)
        core = _shared_core(self._random)
        turns = partial(base.burst, core), partial(head.burst, core)
        if not base.has_call_time:
            return alternate(*turns, threshold, self._random, ON_CPU), []
        rounds = alternate(*turns, threshold, self._random, ON_GPU)
        threshold = policy.threshold_for(name, metrics.CALL_TIME, at_least=CALL_THRESHOLD)
        turns = partial(base.call_burst, core), partial(head.call_burst, core)
        return rounds, alternate(*turns, threshold, self._random, FOR_CALL_TIME)

    def _open(self, both: Counterparts, stack: ExitStack, effort: Effort) -> dict[Worker, Trial]:
        """In random order: the first chooses the size of a burst, and where memory lies."""
        sides = [(self.base, both.base, self.base_entries)]
        if self.head not in self._failures:
            sides.append((self.head, both.head, self.head_entries))
        for _ in zip_longest(*(worker.steps_to(entry) for worker, entry, _ in sides)):
            pass
        trials: dict[Worker, Trial] = {}
        for worker, entry, declared in self._random.sample(sides, len(sides)):
            if entry is None:
                continue
            if entry not in declared:
                raise SuiteError(
                    f"the suite of {worker.side.label} declared {entry.label} in one process "
                    "and not in the next. Its cases must not depend on chance or on the time."
                )
            like = next(iter(trials.values()), None)
            waiting = [one for pair in (self, *self.spares) for one in pair._working()]
            with worker.followed_by([one for one in waiting if one not in (worker, *trials)]):
                opened = worker.open(entry, like, effort.explain, effort.thorough, effort.mode)
                trials[worker] = stack.enter_context(opened)
        return trials

    def _working(self) -> list[Worker]:
        return [one for one in (self.base, self.head) if one not in self._failures]


@contextmanager
def start_pair(base: Side, head: Side, bench: Bench, random: Random) -> Iterator[Pair]:
    """Both import at once, and nothing is timed until both are done."""
    with start_workers(base, head, bench, random) as workers:
        yield Pair(*workers, random)


@contextmanager
def start_workers(
    base: Side, head: Side, bench: Bench, random: Random
) -> Iterator[tuple[Worker, Worker]]:
    """It does not wait for them; making a `Pair` of them does."""
    workers = Worker(base, bench), Worker(head, bench)
    with ExitStack() as stack:
        for worker in random.sample(workers, 2):
            stack.enter_context(worker)
        yield workers
        with ThreadPoolExecutor() as pool:  # A process that holds a GPU is slow to die.
            list(pool.map(Worker.end, workers))


def _shared_core(random: Random) -> int | None:
    """Cores differ in speed, by type or by their neighbours, and a process tends to keep to one."""
    return random.choice(sorted(os.sched_getaffinity(0))) if sys.platform == "linux" else None


def _info(side: Side, stack: Stack | None, on: Worker) -> SideInfo:
    stack = stack or Stack(name=side.environment.name, fingerprint=side.environment.fingerprint)
    sha = side.commit.sha if side.commit else None
    return SideInfo(label=side.label, sha=sha, stack=stack, device=on.device)


def _crashed(entry: Entry, reason: str) -> Result:
    return Result(
        case=entry.case,
        provider=entry.provider,
        params=entry.params,
        tier=entry.tier,
        control=entry.control,
        status=Status.CRASHED,
        message=clip(reason),
    )

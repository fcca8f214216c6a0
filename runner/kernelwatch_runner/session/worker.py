"""A side's worker, which outlives its processes: after a crash, the next case gets a new one."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import count
from types import TracebackType
from typing import Self

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version
from pydantic import ValidationError

from kernelwatch.errors import KernelwatchError, describe_invalid
from kernelwatch.runs import Device, Stack
from kernelwatch.selection import Selection, matches
from kernelwatch_runner.session.answers import Entry, Greeting
from kernelwatch_runner.session.process import Fault, Untrustworthy, WorkerProcess, make_scratch
from kernelwatch_runner.session.scratch import copy_of
from kernelwatch_runner.session.scripts import Scripts
from kernelwatch_runner.session.trial import Trial
from kernelwatch_runner.side import Bench, Side
from kernelwatch_runner.telemetry import complete_device, default_device, gpu_index
from kernelwatch_runner.worker.timers import Mode

SHORTEST_START_SECONDS = 120
"""Importing torch from a cold disk is slow, whatever the limit for a case."""
MOST_SPARES = 4


class SuiteError(KernelwatchError):
    """The side cannot be measured at all: its suite does not import, or is not its own code."""


class PinsDiffer(KernelwatchError):
    pass


class Worker:
    """Entering starts the process and does not wait, so that two sides can start together."""

    def __init__(self, side: Side, bench: Bench) -> None:
        self.side = side
        self.bench = bench
        self._gpu_index = gpu_index(bench.device or default_device())
        self._pins = _requirements(side.environment.pins)
        self._trial_numbers = count()
        self._spares: list[WorkerProcess] = []
        self._restarts = 0
        self._own_faults: set[str] = set()
        self._uncapturable: set[tuple[str, str | None]] = set()
        """Cases and providers. A failed capture costs a process, so their other sizes try none."""
        self.scripts = Scripts(side, partial(self._spawn, for_a_script=True), self._greet)

    def __enter__(self) -> Self:
        self._process = self._spawn(for_a_script=not self.side.policy.suites)
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.end()

    def end(self) -> None:
        for process in (self._process, *self._spares):
            process.end()
        self.scripts.end()

    @cached_property
    def stack(self) -> Stack:
        environment = self.side.environment
        return Stack(
            name=environment.name,
            packages={name: one.version for name, one in self._first.packages.items()},
            python=self._first.python,
            fingerprint=environment.fingerprint,
        )

    @cached_property
    def device(self) -> Device:
        return complete_device(self._first.device, self.side.policy.cards)

    @property
    def blas(self) -> str | None:
        return self._first.blas

    @property
    def warnings(self) -> list[str]:
        return [*self._first.warnings, *self.scripts.warnings]

    def entries(self, selection: Selection) -> list[Entry]:
        for _ in self.listing_steps():
            pass
        return [
            entry.model_copy(update={"control": self._is_control(entry)})
            for entry in (*self._first.entries, *self.scripts.entries(self._first.entries))
            if selection.covers(entry, entry.tier)
        ]

    def listing_steps(self) -> Iterator[None]:
        """See `Scripts.listing_steps`. With nothing to measure, a script's trouble is an error."""
        declared = self._first.entries
        try:
            yield from self.scripts.listing_steps()
        except Untrustworthy as reason:
            raise self._refuse(str(reason)) from None
        if not (declared or any(one.calls for one in self.side.listings)) and self.scripts.warnings:
            raise self._refuse(self.scripts.warnings[0])

    def open(
        self,
        entry: Entry,
        like: Trial | None = None,
        explain: bool = True,
        thorough: bool = False,
        mode: Mode = Mode.GRAPH,
    ) -> Trial:
        """Build, check and warm a result.

        `like` is the other side's. `explain` adds evidence, and `thorough` prepares for `recheck`.
        """
        kind = entry.case, entry.provider
        mode = max(mode, Mode.QUEUE) if kind in self._uncapturable else mode
        request = {
            "trial": next(self._trial_numbers),
            "entry": self._places.get(entry.identity),
            "calls": like.calls if like else None,
            "mode": max(mode, like.mode if like else mode),
            "explain": explain,
            "thorough": thorough,
            "cache_bytes": self.device.cache_bytes,
            "picks": like.picks if like else {},
            "overrides": self.side.overrides.get(entry.identity, []),
        }
        seconds = self.side.policy.timeout.total_seconds()
        trial = Trial(
            entry, self.device, partial(self._process_for, entry), request, seconds, self._refuse
        )
        if trial.capture_failed:
            self._uncapturable.add(kind)
        return trial

    def restart(self) -> None:
        """The next result gets a fresh process."""
        self._process.end()
        self.scripts.end()

    @contextmanager
    def followed_by(self, idle: Sequence["Worker"]) -> Iterator[None]:
        """Those import what this one does meanwhile, and have finished when it ends."""
        leader, sent = self._process, []
        followers = [one._process for one in idle if one.side.policy.suites]

        def follow(module: str) -> None:
            for process in (one for one in followers if one.alive):
                process.send("preload", module=module)
                sent.append(process)

        leader.on_import = follow
        yield
        leader.on_import = None
        for process in (one for one in sent if one.alive):
            with suppress(Fault):
                process.receive(SHORTEST_START_SECONDS)

    def deserves_a_retry(self, trial: Trial) -> bool:
        """Whether an earlier case may be to blame. A fault that a fresh process gave too is not."""
        result = trial.result() if not trial.ok else None
        if result is None or not result.status.broken:
            return False
        fault = re.sub(r"[\d.,e+-]+", "", (result.message or "").partition("\n")[0])
        if not trial.may_be_spoiled:
            self._own_faults.add(fault)
        return trial.may_be_spoiled and fault not in self._own_faults

    def call_once(self, entry: Entry) -> None:
        """Whatever comes of it."""
        with suppress(Fault):
            process = self._process_for(entry)
            process.send("call_once", entry=self._places.get(entry.identity))
            process.receive(self.side.policy.timeout.total_seconds())

    def finish(self, seconds: float) -> None:
        """Let the process end by itself, so that a profiler around it can write its report."""
        (self.scripts.process or self._process).finish(seconds)

    def _is_control(self, entry: Entry) -> bool:
        return entry.control or any(matches(one, entry) for one in self.side.policy.controls)

    @cached_property
    def _first(self) -> Greeting:
        greeting = self._greet(self._process)
        if not self.side.policy.suites:
            self.scripts.adopt(self._process)
        return greeting

    @cached_property
    def _places(self) -> dict[str, int]:
        return {entry.identity: place for place, entry in enumerate(self._first.entries)}

    def _spawn(self, for_a_script: bool = False) -> WorkerProcess:
        side, scratch = self.side, make_scratch(self.side)
        if for_a_script:
            side = copy_of(side, scratch / "files", self.bench.cache)
        process = WorkerProcess(side, self.bench, scratch)
        process.send(
            "start",
            root=str(side.root),
            paths=side.policy.paths,
            foreign_roots=[str(root) for root in side.foreign_roots],
            suites=[] if for_a_script else side.policy.suites,
            pinned=[pin.name for pin in self._pins],
            gpu_index=self._gpu_index,
            params=self.bench.params,
            warm_cache=self.bench.warm_cache,
        )
        return process

    def steps_to(self, entry: Entry | None) -> Iterator[None]:
        """Let its script run on to that call while the other side's does, if that is safe."""
        try:
            if entry is not None and self.scripts.may_share_the_device(entry):
                yield from self.scripts.steps_to(entry)
        except Untrustworthy as reason:
            raise self._refuse(str(reason)) from None

    def _process_for(self, entry: Entry) -> WorkerProcess:
        if entry in self.scripts:
            try:
                return self.scripts.reach(entry)
            except Untrustworthy as reason:
                raise self._refuse(str(reason)) from None
        if not self._process.alive:
            if not self._spares:
                self._start_spares()
            self._process = self._spares.pop()
        return self._process

    def _start_spares(self) -> None:
        """Faults come in runs, and several processes start in the time of one."""
        self._restarts += 1
        together = 1 if self._gpu_index is None else min(self._restarts**2, MOST_SPARES)
        self._spares += (self._spawn() for _ in range(together))
        if any(self._greet(one).entries != self._first.entries for one in self._spares):
            raise self._refuse("its suite declared other cases when it was imported again")

    def _refuse(self, reason: str) -> KernelwatchError:
        return SuiteError(f"cannot measure {self.side.label}: {reason}")

    def _greet(self, process: WorkerProcess) -> Greeting:
        seconds = max(self.side.policy.timeout.total_seconds(), SHORTEST_START_SECONDS)
        try:
            greeting = Greeting.model_validate(process.receive(seconds))
        except Untrustworthy as reason:
            raise self._refuse(str(reason)) from None
        except Fault as fault:
            raise self._refuse(f"its suite does not import: {fault}") from None
        except ValidationError as error:
            raise self._refuse(f"its suite is not valid: {describe_invalid(error)}") from None
        seen: set[str] = set()
        for entry in greeting.entries:
            if entry.identity in seen:
                raise self._refuse(f"its suites declare {entry.label} twice")
            seen.add(entry.identity)
        for pin in self._pins:
            self._require(pin, greeting)
        return greeting

    def _require(self, pin: Requirement, greeting: Greeting) -> None:
        found = greeting.packages.get(pin.name)
        start = f'stack "{self.side.environment.name}" pins {pin}, but its interpreter'
        if found is None:
            raise PinsDiffer(f"{start} does not have it. Install it there, or drop the pin.")
        if not _satisfies(found.version, pin):
            raise PinsDiffer(
                f"{start} imported {found.version} from {found.place}. "
                "Remove that copy from the path, or change the pin."
            )


def _requirements(pins: tuple[str, ...]) -> list[Requirement]:
    """Those that can be checked: a path names no version, and a marker may not apply."""
    parsed = []
    for pin in pins:
        try:
            parsed.append(Requirement(pin))
        except InvalidRequirement:
            continue
    return [pin for pin in parsed if pin.marker is None]


def _satisfies(version: str, pin: Requirement) -> bool:
    try:
        imported = Version(version)
    except InvalidVersion:
        return not pin.specifier
    return pin.specifier.contains(imported, prereleases=True)

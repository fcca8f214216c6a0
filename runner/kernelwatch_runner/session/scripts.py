"""A side's scripts: listing their timer calls, naming them, and running a script up to one.

A script is first run to its end with nothing measured, so that both sides of a duel know every
call before they meet at any. After that a process only goes forward, from one call to a later one.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import PurePosixPath

from pydantic import ValidationError

from kernelwatch import limits
from kernelwatch.errors import describe_invalid
from kernelwatch.records import clip
from kernelwatch.results import Status
from kernelwatch.scripts import Script
from kernelwatch.suite.cases import DEFAULT_PROVIDER
from kernelwatch_runner.session.answers import Call, Entry, News
from kernelwatch_runner.session.process import Fault, WorkerProcess
from kernelwatch_runner.side import Side

WHOLE_SCRIPT = "script"
"""The provider of the result that stands for a script which failed."""
MOST_SPARE_NAMES = 4
TRIES = 3
"""A script's check of a kernel with atomics can fail by chance, and a duel runs it six times."""
_MAY_BE_CHANCE = ("AssertionError", "OutOfMemoryError")


@dataclass(frozen=True)
class Listing:
    calls: list[Call]
    takes_nan: bool
    ending: Fault | None = None
    """Why it did not run to its last line. `skipped`, if it exited with status 0."""
    helpers: list[str] = field(default_factory=list)
    tunes: bool = True
    """Whether an autotuner ran outside the timed calls, or may have."""
    stumble: Fault | None = None
    """A failure of one run that another run did not have."""


@dataclass(frozen=True)
class _Place:
    script: int
    index: int
    """In the script's listing."""
    fault: Fault | None = None


class Scripts:
    def __init__(
        self,
        side: Side,
        spawn: Callable[[], WorkerProcess],
        greet: Callable[[WorkerProcess], object],
    ) -> None:
        self._side, self._spawn, self._greet = side, spawn, greet
        self._scripts = side.policy.scripts or []
        self._seconds = side.policy.timeout.total_seconds()
        self._places: dict[str, _Place] = {}
        self._entries: list[Entry] = []
        self._lost: dict[int, _Place] = {}
        self._idle: list[tuple[WorkerProcess, bool]] = []
        self.process: WorkerProcess | None = None
        self._at: _Place | None = None
        self.finishes = False
        """Whether a script runs on to its end after its last result, and so prints its table."""

    def adopt(self, process: WorkerProcess) -> None:
        """One that has been greeted, and has run nothing."""
        self._idle.append((process, True))

    def end(self) -> None:
        for process in (self.process, *(one for one, _ in self._idle)):
            if process is not None:
                process.end()
        self._idle = []

    def __contains__(self, entry: Entry) -> bool:
        return entry.identity in self._places

    def position(self, entry: Entry) -> tuple[int, ...]:
        """Of the script, and of the call in it. Empty for a declared case."""
        place = self._places.get(entry.identity)
        return (place.script, place.index) if place else ()

    # Listing

    def listing_steps(self) -> Iterator[None]:
        """It pauses while each script runs, so that the other side's can run meanwhile."""
        listings = self._side.listings
        for script in self._scripts[len(listings) :]:
            process = self._begin_listing(script, takes_nan=True)
            yield
            listing, gave_nan = self._collect(process, takes_nan=True)
            if gave_nan and (listing.ending or any(call.status for call in listing.calls)):
                listing, _ = self._collect(self._begin_listing(script, False), takes_nan=False)
            for _ in range(TRIES - 1):
                if _may_be_chance(failure := listing.ending):
                    again = self._begin_listing(script, listing.takes_nan)
                    listing, _ = self._collect(again, listing.takes_nan)
                    listing = listing if listing.ending else replace(listing, stumble=failure)
            listings.append(listing)

    def _begin_listing(self, script: Script, takes_nan: bool) -> WorkerProcess:
        self.process = process = self._fresh()
        process.is_quiet = True
        process.send("list", script=script.model_dump(), takes_nan=takes_nan)
        self._idle.append((self._spawn(), False))  # The next one starts meanwhile.
        return process

    def _collect(self, process: WorkerProcess, takes_nan: bool) -> tuple[Listing, bool]:
        calls: list[Call] = []
        gave_nan = False
        try:
            while len(calls) < limits.MAX_RESULTS:
                news = _news_from(process, self._seconds)
                gave_nan |= news.gave_nan
                if news.call is not None:
                    calls.append(news.call)
                elif news.is_reached is not None:
                    exited = Fault(Status.SKIPPED, "the script exited with status 0")
                    ending = exited if news.has_exited else None
                    return Listing(calls, takes_nan, ending, news.helpers, news.tunes), gave_nan
            raise Fault(Status.CRASHED, f"it called timers over {limits.MAX_RESULTS:,} times")
        except Fault as fault:
            # A hang is not caused by NaN, and is too slow to try twice.
            return Listing(calls, takes_nan, fault), gave_nan and fault.status != Status.TIMEOUT
        finally:
            process.end()

    def entries(self, taken: Sequence[Entry]) -> list[Entry]:
        """`taken` are the suites' own."""
        for _ in self.listing_steps():
            pass
        if not self._entries:
            known = {entry.identity for entry in taken}
            for number, listing in enumerate(self._side.listings):
                self._add_script(number, listing, known)
        return self._entries

    def _add_script(self, number: int, listing: Listing, taken: set[str]) -> None:
        script = self._scripts[number]
        # A test that failed after its timer call is listed again, with the failure.
        failed = {c.part: Fault(c.status, c.message or "") for c in listing.calls if c.status}
        timed = {call.part for call in listing.calls if not call.status}
        calls = [
            (at, c) for at, c in enumerate(listing.calls) if not (c.status and c.part in timed)
        ]
        named = list(zip(_entries_of([call for _, call in calls]), calls, strict=True))
        found = [(e, _Place(number, at, failed.get(call.part))) for e, (at, call) in named]
        if listing.ending is not None and listing.ending.status.broken:
            whole = _entry(PurePosixPath(script.file).stem or "tests", WHOLE_SCRIPT, {})
            found.append((whole, _Place(number, len(listing.calls), _stopped(script, listing))))
        is_ambiguous = any(e.identity in taken or e.identity in self._places for e, _ in found)
        for entry, place in found:
            if is_ambiguous:
                command = clip(script.command, limits.MAX_NAME_LENGTH)
                entry = _entry(entry.case, entry.provider, {**entry.params, "script": command})
            if entry not in self:
                self._places[entry.identity] = place
                self._entries.append(entry)

    @property
    def warnings(self) -> list[str]:
        found = zip(self._scripts, self._side.listings, strict=False)
        return [*(text for script, one in found if (text := _trouble(script, one))), *self.stumbles]

    @property
    def stumbles(self) -> list[str]:
        found = zip(self._scripts, self._side.listings, strict=False)
        faults = {
            script.path: " ".join(str(one.stumble).split()) for script, one in found if one.stumble
        }
        return [
            clip(f"{path} fails on some runs and not on others: {why}")
            for path, why in faults.items()
        ]

    def stands_for_a_script(self, entry: Entry) -> bool:
        place = self._places.get(entry.identity)
        return place is not None and place.index >= len(self._side.listings[place.script].calls)

    def lose(self, base: "Scripts") -> list[Entry]:
        """Base's results that these scripts stopped short of. They fail with the reason."""
        lost = []
        own = {script.path: number for number, script in enumerate(self._scripts)}
        for theirs, group in groupby(base._entries, lambda one: base._places[one.identity].script):
            number = own.get(base._scripts[theirs].path)
            if number is None or self._side.listings[number].ending is None:
                continue
            listing = self._side.listings[number]
            for entry in list(group)[::-1]:
                if base.stands_for_a_script(entry):
                    continue
                if entry in self:
                    break
                fault = _stopped(self._scripts[number], listing)
                self._places[entry.identity] = _Place(number, -1, fault)
                lost.append(entry)
        return lost[::-1]

    # Running

    def reach(self, entry: Entry) -> WorkerProcess:
        """The process, stopped at that call. A `Fault` says why it does not get there."""
        for _ in self.steps_to(entry):
            pass
        if fault := self._fault_at(self._places[entry.identity]):
            raise fault
        assert self.process is not None
        return self.process

    def may_share_the_device(self, entry: Entry) -> bool:
        """On its way to that call. An autotuner would pick badly beside another process."""
        return entry in self and not self._side.listings[self._places[entry.identity].script].tunes

    def steps_to(self, entry: Entry, tries: int = TRIES) -> Iterator[None]:
        """It pauses while the script runs, as `listing_steps` does."""
        place, at, process = self._places[entry.identity], self._at, self.process
        at = at if process and process.alive else None
        if self._fault_at(place) or at == place:
            return
        if not (process and at and at.script == place.script and at.index < place.index):
            self.finish()
            self._idle = self._idle or [(self._spawn(), False)]
            yield
            process = self._fresh()
        self._at = place
        self._ask(process, place.script, self._side.listings[place.script].calls[place.index])
        yield
        try:
            if not self._await(process).is_reached:
                raise Fault(Status.CRASHED, "it made other calls than when it was listed")
        except Fault as stop:
            process.end()
            if tries > 1 and _may_be_chance(stop):
                listings = self._side.listings
                listings[place.script] = replace(listings[place.script], stumble=stop)
                yield from self.steps_to(entry, tries - 1)
            else:
                fault = Fault(stop.status, f"the script did not get this far: {stop}")
                self._lost[place.script] = replace(place, fault=fault)

    def _fault_at(self, place: _Place) -> Fault | None:
        lost = self._lost.get(place.script)
        return place.fault or (lost.fault if lost and lost.index <= place.index else None)

    def _await(self, process: WorkerProcess) -> News:
        """A script reports each call that it passes, so the time limit is for one stretch."""
        while (news := _news_from(process, self._seconds)).is_reached is None:
            pass
        return news

    def _ask(self, process: WorkerProcess, number: int, call: Call | None) -> None:
        process.send(
            "reach",
            script=self._scripts[number].model_dump(),
            takes_nan=self._side.listings[number].takes_nan,
            place=call and call.place,
            part=call and call.part,
        )

    def finishing_steps(self) -> Iterator[None]:
        process, at, self._at = self.process, self._at, None
        if process is None:
            return
        ending = at and self._side.listings[at.script].ending
        if self.finishes and process.alive and at and not (ending and ending.status.broken):
            self._ask(process, at.script, None)
            yield
            with suppress(Fault):
                self._await(process)
        process.end()

    def finish(self) -> None:
        for _ in self.finishing_steps():
            pass

    def _fresh(self) -> WorkerProcess:
        process, is_greeted = self._idle.pop(0) if self._idle else (self._spawn(), False)
        self.process, process.is_replaceable = process, False
        if not is_greeted:
            self._greet(process)
        return process


def _news_from(process: WorkerProcess, seconds: float) -> News:
    try:
        return News.model_validate(process.receive(seconds))
    except ValidationError as error:
        reason = f"the worker's answer is bad: {describe_invalid(error)}"
        raise Fault(Status.CRASHED, reason) from None


def _may_be_chance(fault: Fault | None) -> bool:
    return fault is not None and str(fault).startswith(_MAY_BE_CHANCE)


def _stopped(script: Script, listing: Listing) -> Fault:
    assert listing.ending is not None
    return Fault(listing.ending.status, f"{script.path} stopped early: {listing.ending}")


def _trouble(script: Script, listing: Listing) -> str | None:
    if listing.calls:
        return None
    if listing.ending is not None and listing.ending.status.broken:
        return clip(f"{script.path} stopped before it called a timer: {listing.ending}")
    if script.pytest:
        return f"no test in {script.path} uses the `benchmark` fixture."
    named = f"{', '.join(script.timers)} or any other" if script.timers else "any"
    hints = " or ".join(f"--timer {helper}" for helper in listing.helpers)
    way_out = f"Try {hints}." if hints else "Name its helper with --timer MODULE:FUNCTION."
    return clip(f"{script.path} did not call {named} timer that kernelwatch knows. {way_out}")


def _entry(case: str, provider: str, params: dict[str, object]) -> Entry:
    fields = {"control": False, "tier": "quick", "version": 1, "expectations": []}
    return Entry.model_validate({"case": case, "provider": provider, "params": params, **fields})


def _entries_of(calls: Sequence[Call]) -> list[Entry]:
    """Calls of one name are told apart by the variables that differ, and at last by their turn."""
    alike: dict[str, list[Call]] = {}
    for call in calls:
        alike.setdefault(call.identity, []).append(call)
    entries, turns = [], dict[str, int]()
    for call in calls:
        rivals = alike[call.identity]
        differing = (n for n in call.spare if any(r.spare.get(n) != call.spare[n] for r in rivals))
        names = [name for name in differing if name not in call.params]
        names = ["function"] if "function" in names and _all_differ(rivals, "function") else names
        params = {**call.params, **{name: call.spare[name] for name in names[:MOST_SPARE_NAMES]}}
        provider = call.provider
        if provider == DEFAULT_PROVIDER and "function" in params:
            provider = str(params.pop("function"))
        identity = _entry(call.case, provider, params).identity
        turns[identity] = turn = turns.get(identity, 0) + 1
        entries.append(_entry(call.case, provider, params | ({"call": turn} if turn > 1 else {})))
    return entries


def _all_differ(calls: Sequence[Call], name: str) -> bool:
    return len({call.spare.get(name) for call in calls}) == len(calls)

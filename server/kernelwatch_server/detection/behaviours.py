"""A result that only a duel calls broken: where it is mended, and the speed that it seemed to gain.

Such a result passes its check, so its points go on. What it did is kept in the runs' documents,
and these faults are rare, so a few of those are opened.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

from sqlalchemy.orm import Session

from kernelwatch.behaviour import Behaviour, is_mended
from kernelwatch.comparison.model import Verdict
from kernelwatch.comparison.verdicts import limit_of
from kernelwatch.policy import Policy
from kernelwatch_server.detection.findings import Finding
from kernelwatch_server.detection.window import Window
from kernelwatch_server.history.documents import load_run

Behaviours = Callable[[int], dict[str, Behaviour | None]]
"""Of the run at an index, by result."""


@dataclass(frozen=True)
class _Fault:
    start: Finding
    end: int | None
    """The index of the first run that behaves as before."""


def follow_faults(
    session: Session,
    window: Window,
    policy: Policy,
    duelled: Sequence[Finding],
    levels: Sequence[Finding],
) -> list[Finding]:
    """These findings, and a step where a result is whole again.

    A duel calls a revert's output `broken` too, and a mended kernel `slower`. Neither is news.
    """

    @cache
    def behaviours(index: int) -> dict[str, Behaviour | None]:
        results = load_run(session, window.runs[index].id).results
        return {policy.current_key(result).identity: result.behaviour for result in results}

    breaks: dict[str, list[Finding]] = {}
    for one in sorted(duelled, key=lambda one: one.after):
        if one.row.verdict is Verdict.BROKEN:
            breaks.setdefault(one.row.identity, []).append(one)
    faults = {name: _faults(window, found, behaviours) for name, found in breaks.items()}
    others = [one for one in duelled if one.row.verdict is not Verdict.BROKEN]
    turns = (step for own in faults.values() for step in _turns(window, own))
    steps = (_excused(window, one, faults.get(one.row.identity, [])) for one in levels)
    return [*steps, *others, *turns]


def _faults(window: Window, breaks: Sequence[Finding], behaviours: Behaviours) -> list[_Fault]:
    faults: list[_Fault] = []
    for start in breaks:
        if not any(fault.end == start.after for fault in faults):
            faults.append(_Fault(start, _end_of(window, start, breaks, behaviours)))
    return faults


def _runs_of(window: Window, identity: str) -> list[int]:
    return sorted(
        {at for track in window.tracks.get(identity, []) for at in track.indices.tolist()}
    )


def _end_of(
    window: Window, start: Finding, breaks: Sequence[Finding], behaviours: Behaviours
) -> int | None:
    """From one break up to the next, a result that is mended stays so, and bisection finds it."""
    name = start.row.identity
    runs = _runs_of(window, name)
    if not (earlier := [at for at in runs if at <= start.before]):
        return None

    def is_back(index: int) -> bool:
        since = [one.after for one in breaks if start.after <= one.after <= index]
        found = [behaviours(at).get(name) for at in (earlier[-1], *since, index)]
        known = [one for one in found if one is not None]
        return known == found and is_mended(known[0], known[1:-1], known[-1])

    edges = [start.after + 1, *(one.after for one in breaks if one.after > start.after)]
    for first, stop in pairwise([*edges, len(window.runs)]):
        stretch = [at for at in runs if first <= at < stop]
        if stretch and is_back(stretch[-1]):
            return stretch[bisect_left(stretch, True, key=is_back)]
    return None


def _turns(window: Window, faults: Sequence[_Fault]) -> Iterator[Finding]:
    """A `new` step ends every earlier fault of its result, so it waits for the oldest."""
    for at, fault in enumerate(faults):
        yield (start := fault.start)
        if fault.end is None or any(one.end is None or one.end >= fault.end for one in faults[:at]):
            continue
        before = max(at for at in _runs_of(window, start.row.identity) if at < fault.end)
        whole = {"verdict": Verdict.NEW, "gates": False, "evidence": []}
        row = start.row.model_copy(update=whole | dict.fromkeys(("base", "head", "note")))
        yield replace(
            start, row=row, before=before, after=fault.end, earliest=before, latest=fault.end
        )


def _excused(window: Window, step: Finding, faults: Sequence[_Fault]) -> Finding:
    """A gain that came with a fault is `same`, and so is its loss where the fault is mended."""
    for fault in faults:
        is_gain = step.row.verdict is Verdict.FASTER and step.spans(fault.start.after)
        is_loss = step.row.verdict is Verdict.SLOWER and fault.end and step.spans(fault.end)
        if is_gain or (is_loss and _only_gives_back(window, step, fault.start)):
            return step.as_same()
    return step


def _only_gives_back(window: Window, step: Finding, start: Finding) -> bool:
    """The duel gives the gain of the main time, on one card. The runs give that of the others."""
    before, after = start.row.base, start.row.head
    if step.row.metric != start.row.metric:
        track = next(t for t in window.tracks[step.row.identity] if t.subject == step.subject)
        before, after = track.values[[start.before, start.after]]
    if not (before and after and step.row.ratio):
        return False
    overall = step.row.ratio * after / before
    return bool((1 / overall if step.row.higher_is_better else overall) <= limit_of(step.row))
